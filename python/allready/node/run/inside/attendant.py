"""Runs a rank, or a node's command, with a log of its own and a record of its exit, and tells it once to stop."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import leftovers, memory, shape
from .output import Output

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_TORCHRUN_SECONDS = 30
_NOT_FOUND = 127


class Attendant:
    def __init__(self, directory: str, name: str, rank: int) -> None:
        """`name` is that of its two files."""
        self._directory, self._name = directory, name
        self._record: dict[str, object] = {"rank": rank, "started": time.time(), "is_command": name == "command"}
        for sent in (signal.SIGTERM, signal.SIGINT):
            signal.signal(sent, lambda *_: self._record.update(told_to_stop=True))

    def is_told(self) -> bool:
        return bool(self._record.get("told_to_stop"))

    def is_stopping(self) -> bool:
        return os.path.exists(f"{self._directory}/stopping")

    def run(self, command: list[str], env: dict[str, str], job: dict[str, Any], redirectable: bool = False) -> int:
        """Returns its status, negative for a signal. It is `redirectable` where the user's script has started it."""
        if self.is_stopping():
            return 0
        self._save()
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # what the command leaves running becomes ours
        kills = memory.kills()
        self._log = os.open(f"{self._directory}/{self._name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        output = Output(self._log, f"{self._directory}/command.log" if redirectable else None)
        try:
            # In a session of its own, it hears only from us, and so only once.
            child = subprocess.Popen(
                command,
                env=env,
                stdout=output.stdout,
                stderr=output.stderr,
                start_new_session=True,
                preexec_fn=_die_with_us,
            )
        except OSError as error:
            self._say(f"{error.filename} cannot be started as a command: {error.strerror}")
            self._save(exit=_NOT_FOUND, ended=time.time())
            return _NOT_FOUND
        output.begin()
        while child.poll() is None and not (self.is_told() or self.is_stopping()):
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(0.2)
            _reap_orphans(child)
        if child.poll() is None:
            self._stop(child)
        status = child.wait()
        # A shell ends at once on SIGTERM, while the Python that it started is still saving.
        while self.is_told() and any(_group(child.pid)):
            time.sleep(0.2)
        if kills is not None:
            self._record.update(memory_kills=(memory.kills() or kills) - kills)
        if not (status or self.is_told()):
            self._await_leftovers(child, job)
        output.finish()
        self._save(exit=status, ended=time.time())
        # A container ends with us, and the ranks of a command are in sessions of their own.
        while self._record["is_command"] and self.is_told() and _reap_orphans(child):
            time.sleep(0.05)
        return status

    def _await_leftovers(self, child: subprocess.Popen[bytes], job: dict[str, Any]) -> None:
        """It may have left the last of its writing to a process in the background."""
        if self._record["is_command"] and not job["end_with_first"]:
            self._await_work(child, job)
        else:
            until(lambda: not _reap_orphans(child) or self.is_stopping(), job["grace_seconds"])
        if _reap_orphans(child):
            self._record.update({"told_to_stop" if self.is_stopping() else "left_running": True})

    def _await_work(self, child: subprocess.Popen[bytes], job: dict[str, Any]) -> None:
        """As with nohup, a command may have left all its work there. Without ranks, only its status tells."""
        top = job["workdir"] if os.path.isabs(job["workdir"]) else f"{self._directory}/work"
        grace = max(job["grace_seconds"], 1)  # a shell's child takes a moment to become the launcher
        deadline, lately, said = time.monotonic() + grace, leftovers.now() - 1, False
        work: dict[int, str] = {}
        statuses: dict[int, int] = {}
        while _reap_orphans(child, statuses) and not self.is_stopping() and time.monotonic() < deadline:
            work.update(leftovers.work(top, lately))
            if leftovers.have_ranks():
                deadline = time.monotonic() + grace
                if not said:
                    self._say("the command has ended, and the job goes on until its ranks in the background have.")
                    said = True
            time.sleep(0.2 if said else 0.02)
        if not (self.is_stopping() or any(name.startswith("rank-") for name in os.listdir(self._directory))):
            # One that a signal has ended was most likely a helper, which the command killed as it left.
            failed = [name for pid, name in work.items() if pid not in statuses or 0 < statuses[pid] < 128]
            self._record.update(abandoned="".join(failed[:1]))

    def _say(self, line: str) -> None:
        with contextlib.suppress(OSError):  # a full disk is told by the supervisor
            os.write(self._log, os.fsencode(f"allready: {line}\n"))

    def _stop(self, child: subprocess.Popen[bytes]) -> None:
        self._record.update(told_to_stop=True)
        # Told to stop, a launcher kills its ranks at once or after 30 s, whatever the grace. They hear of it anyway.
        launchers = [pid for pid in _group(child.pid) if self._record["is_command"] and shape.is_launcher(pid)]
        for sent, to in ((signal.SIGSTOP, launchers), (signal.SIGTERM, [-child.pid]), (signal.SIGKILL, launchers)):
            for pid in to:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, sent)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGCONT)  # or a stopped rank would never hear it
        # torchrun's SIGKILL would reach only us, and leave the command's own children to the next attempt.
        if not until(lambda: child.poll() is not None or self.is_stopping(), _TORCHRUN_SECONDS - 1):
            os.killpg(child.pid, signal.SIGKILL)

    def _save(self, **more: object) -> None:
        self._record.update(more)
        path, draft = f"{self._directory}/{self._name}.json", f"{self._directory}/.{self._name}"
        try:
            with open(draft, "w") as file:
                json.dump(self._record, file)
            os.replace(draft, path)
        except OSError:  # on a full disk, the record still has the block that it had
            with contextlib.suppress(OSError), open(path, "r+") as file:
                file.write(json.dumps(self._record).ljust(500))


def _reap_orphans(command: subprocess.Popen[bytes], statuses: dict[int, int] | None = None) -> bool:
    """Tells whether we still have a child. Adds to `statuses` how each has ended, negative for a signal."""
    try:
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid == command.pid:
                command.poll()
            else:
                os.waitpid(ended.si_pid, 0)
                if statuses is not None:
                    statuses[ended.si_pid] = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
    except ChildProcessError:
        return False
    return True


def _group(group: int) -> Iterator[int]:
    """Its processes that have not ended."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            state, _, own, *_ = file.read().rpartition(b")")[2].split()
            if int(own) == group and state != b"Z":
                yield int(pid)


def until(holds: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds()


def _die_with_us() -> None:
    """torchrun's last resort reaches only this process."""
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
