import errno
import fcntl
import io
import os
import stat

from rich.console import Console

from allready.runner import channel
from allready.runner.events import Events
from allready.runner.progress import Progress


def test_it_works_where_a_pipe_cannot_be_locked(tmp_path, monkeypatch):
    def as_on_macos(file, _):
        if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
            raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(fcntl, "flock", as_on_macos)
    monkeypatch.setenv(channel.VARIABLE, str(tmp_path / "pipe"))
    heard = []
    with channel.listening(tmp_path / "pipe", lambda *message: heard.append(message)):
        channel.send("note", "hello")
    assert heard == [("note", "hello")]


def test_a_lost_outcome_is_no_success():
    events = Events(Progress(Console(), Console()), io.StringIO(), False, print)
    assert events.outcome(0, "the.log").exit_status == 1
