import errno
import fcntl
import os
import stat
import time

from rich.console import Console

from allready.ansible import channel
from allready.ansible.events import Events
from allready.ansible.log import Log
from allready.ansible.progress import Progress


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


def test_a_slow_reader_gets_everything_and_a_silent_sender_is_not_awaited(tmp_path, monkeypatch):
    monkeypatch.setenv(channel.VARIABLE, str(tmp_path / "pipe"))
    monkeypatch.setattr(channel, "_LINGER_TENTHS", 2)
    heard = []

    def as_a_pager(_, number):
        time.sleep(0 if heard else 0.6)
        heard.append(number)

    with channel.listening(tmp_path / "pipe", as_a_pager):
        lingering = os.open(tmp_path / "pipe", os.O_WRONLY)
        for number in range(50):
            channel.send("note", number)
    os.close(lingering)
    assert heard == list(range(50))


def test_a_lost_outcome_is_no_success():
    events = Events(Progress(Console(), Console()), Log("test"), False, print)
    assert events.outcome(0).exit_status == 1
