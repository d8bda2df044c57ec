"""Calling `allready.node` over Ansible's own connection, without the start-up cost of a module."""

import base64
import contextlib
import json
import shlex
import signal
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleError

from allready.model.codec import plain
from allready.node.entry import ANSWER_MARK
from allready.plugins.step import ModuleFailed, Play, Step
from allready.transfer import archive

# The archive travels with each call and stays in memory: no cache on the node can be stale, full or tampered with.
_BOOTSTRAP = (
    "import base64,json,os,sys;"
    "c=json.load(sys.stdin);f=os.memfd_create('allready');os.write(f,base64.b64decode(c['archive']));"
    "p='/proc/self/fd/%d'%f;sys.path.insert(0,p);"
    "from allready_node.entry import answer;answer(p,c['function'],c['arguments'])"
)


class NoAnswer(Exception):
    """The node could not be reached, or could not do what was asked."""


class Unreachable(NoAnswer):
    """The connection itself failed."""


class NodeStep(Step):
    """Runs for one node, as the login user."""

    _requires_connection = True

    def call(self, play: Play, function: str, patience: float = 60, /, **arguments: object) -> Any:
        request = {
            "archive": base64.b64encode(archive.build()).decode(),
            "function": function,
            "arguments": plain(arguments),
        }
        surveyed = play.variables.get("cluster_survey", {}).get("survey", {}).get("python")
        command = shlex.join([surveyed or self._named_python(play), "-I", "-S", "-c", _BOOTSTRAP])
        try:
            with _deadline(patience):
                done = self._low_level_execute_command(command, in_data=json.dumps(request).encode())
        except (AnsibleError, _Overdue) as error:
            raise Unreachable(str(error)) from None
        if ANSWER_MARK not in done["stdout"]:
            raise NoAnswer(done["stderr"].strip()[-600:] or "the connection was closed by the node")
        answer = json.loads(done["stdout"].rpartition(f"\n{ANSWER_MARK}")[2].partition("\n")[0])
        if "error" in answer:
            raise NoAnswer(answer["error"])
        return answer["value"]

    def _named_python(self, play: Play) -> str:
        named = str(self._templar.template(play.variables.get("ansible_python_interpreter", "")))
        return named if named.startswith("/") and " " not in named else "python3"

    def module(self, play: Play, name: str, /, **arguments: object) -> Any:
        result = self._execute_module(name, plain(arguments), task_vars=play.variables)
        if result.get("failed"):
            raise ModuleFailed(f"{result.get('msg', '')} {result.get('module_stderr', '')}".strip())
        return result

    @contextlib.contextmanager
    def inbox(self, files: list[str]) -> Iterator[str]:
        """A temporary directory on the node that holds `files`. They are streamed, never read into memory."""
        directory = str(self._make_tmp_path()).rstrip("/")
        try:
            for file in files:
                self._transfer_file(file, f"{directory}/{file.rpartition('/')[2]}")
            yield directory
        finally:
            with contextlib.suppress(AnsibleError):
                self._remove_tmp_path(directory + "/")


class _Overdue(BaseException):
    """Not an Exception, which Ansible's connection would catch and retry."""


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise _Overdue(f"timed out: no answer within {seconds:g} s")

    earlier = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
