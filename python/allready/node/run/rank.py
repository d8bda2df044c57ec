"""Both sides of torchrun: `rank.py DIRECTORY RESTARTS OPTION...` becomes it, and it runs `rank.py` for each rank.

Variables and arguments come from job.json, out of reach of torchrun's macros and of the process list.
Copied into the job's directory and run by the job's Python, so it imports nothing of ours.
"""

from __future__ import annotations

import codecs
import contextlib
import ctypes
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_TORCHRUN_SECONDS, _EXIT_BARRIER_SECONDS = 30, 300
_NOT_FOUND = 127


def become_torchrun(directory: str, restarts: str, *options: str) -> int:
    with open(f"{directory}/job.json") as file:
        job = json.load(file)
    path = f"{os.path.dirname(sys.executable)}:{os.environ.get('PATH', os.defpath)}"
    env = {**os.environ, "PATH": path, **job["env"], "ALLREADY_JOB_DIR": directory, "ALLREADY_RESTARTS": restarts}
    # As with the torchrun command, a module of the project's must not hide one that torchrun imports.
    python = [sys.executable, "-P"] if sys.version_info >= (3, 11) else [sys.executable]
    os.execve(sys.executable, [*python, "-m", "torch.distributed.run", *options, __file__], env)


def run_rank() -> int:
    """The user's command, with a log of its own and a record of its exit."""
    directory, rank = os.environ["ALLREADY_JOB_DIR"], os.environ["RANK"]
    with open(f"{directory}/job.json") as file:
        job = json.load(file)
    record: dict[str, object] = {"rank": int(rank), "started": time.time()}

    def save(**more: object) -> None:
        record.update(more)
        try:
            with open(f"{directory}/.rank-{rank}", "w") as file:
                json.dump(record, file)
            os.replace(f"{directory}/.rank-{rank}", f"{directory}/rank-{rank}.json")
        except OSError:  # on a full disk, the record still has the block that it had
            with contextlib.suppress(OSError), open(f"{directory}/rank-{rank}.json", "r+") as file:
                file.write(json.dumps(record).ljust(500))

    for sent in (signal.SIGTERM, signal.SIGINT):
        signal.signal(sent, lambda *_: record.update(told_to_stop=True))
    stopping = f"{directory}/stopping"
    if os.path.exists(stopping):
        return 0
    save()
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # what the command leaves running becomes ours
    with open(f"{directory}/rank-{rank}.log", "ab") as log:
        env = _environment(directory, job)
        try:
            # In a session of its own, it hears only from us, and so only once.
            child = subprocess.Popen(
                _command(job), env=env, stdout=log, stderr=log, start_new_session=True, preexec_fn=_die_with_us
            )
        except OSError as error:
            log.write(f"allready: {error.filename} cannot be started as a command: {error.strerror}\n".encode())
            save(exit=_NOT_FOUND, ended=time.time())
            return _NOT_FOUND
    while child.poll() is None and not (record.get("told_to_stop") or os.path.exists(stopping)):
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.2)
        _reap_orphans(child)
    if child.poll() is None:
        record.update(told_to_stop=True)
        os.killpg(child.pid, signal.SIGTERM)
        os.killpg(child.pid, signal.SIGCONT)  # or a stopped rank would never hear it
        # torchrun's SIGKILL would reach only us, and leave the command's own children to the next attempt.
        if not _until(lambda: child.poll() is not None or os.path.exists(stopping), _TORCHRUN_SECONDS - 1):
            os.killpg(child.pid, signal.SIGKILL)
    status = child.wait()
    # A shell ends at once on SIGTERM, while the Python that it started is still saving.
    while record.get("told_to_stop") and _group_is_alive(child.pid):
        time.sleep(0.2)
    # It may have left the last of its writing to a process in the background.
    if not (status or record.get("told_to_stop")):
        _until(lambda: not _reap_orphans(child) or os.path.exists(stopping), job["grace_seconds"])
        record.update(left_running=_reap_orphans(child) and not os.path.exists(stopping))
    save(exit=status, ended=time.time())
    # At a failure torchrun gives the other ranks 30 s, whatever the user has allowed. So the supervisor ends the job.
    if status and not job["workers"]:
        _until(lambda: os.path.exists(stopping), 10)
    # At the end the first node's torchrun may leave before the others have heard from it, and they print a traceback.
    if not status:
        _until(lambda: bool(record.get("told_to_stop")), _EXIT_BARRIER_SECONDS)
    return 0 if os.path.exists(stopping) else status if status >= 0 else 128 - status


def _command(job: dict[str, Any]) -> list[str]:
    """A script of the project runs by its first line, whether or not it is marked executable."""
    program, *arguments = job["command"]
    if not job["no_python"]:
        return [sys.executable, "-u", program, *arguments]
    if not program.startswith("./"):
        return [program, *arguments]
    with open(program, encoding="utf-8-sig", errors="surrogateescape") as file:
        text, line_ends = file.read(1 << 20), file.newlines
    if "\0" in text[:1024]:
        return [program, *arguments]
    first = text.partition("\n")[0].strip()
    runner = first[2:].split(maxsplit=1) if first.startswith("#!") else [shutil.which("bash") or "sh"]
    # A shell takes the line ends of Windows for a part of each command, and stumbles over its byte-order mark.
    with open(program, "rb") as raw:
        from_windows = "\r\n" in (line_ends or ()) or raw.read(3) == codecs.BOM_UTF8
    if runner[-1].endswith("sh") and from_windows:
        return [*runner, "-c", text, program, *arguments]
    return [*runner, program, *arguments]


def _environment(directory: str, job: dict[str, Any]) -> dict[str, str]:
    env = {"PYTHONUNBUFFERED": "1", **os.environ} if job["no_python"] else dict(os.environ)
    # The supervisors do the restarting, and scripts look for torchrun's own count.
    env["TORCHELASTIC_RESTART_COUNT"] = env.pop("ALLREADY_RESTARTS", "0")
    env["TORCHELASTIC_MAX_RESTARTS"] = str(job["max_restarts"])
    if overlay := job["overlay"]:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), *overlay]))
        env["PATH"] = f"{overlay[0]}/bin:{env['PATH']}"
    return {**env, **_watching(directory, job, env)}


def _watching(directory: str, job: dict[str, Any], env: Mapping[str, str]) -> dict[str, str]:
    """The watcher takes its directory and its variable out again, before the script starts."""
    if not job["watch"] or sys.version_info < (3, 9):
        return {}
    # Older releases of torch record nothing unless told to. Newer ones warn of the name that those know.
    old, new = "TORCH_NCCL_TRACE_BUFFER_SIZE", "TORCH_FR_BUFFER_SIZE"
    size = {} if old in env or new in env else {old if _torch_release() < (2, 8) else new: "2000"}
    path = os.pathsep.join(filter(None, [f"{directory}/.watch", env.get("PYTHONPATH")]))
    return {**size, "PYTHONPATH": path, "ALLREADY_WATCH": job["watch"]}


def _torch_release() -> tuple[int, ...]:
    """Without the seconds that an import takes."""
    spec = importlib.util.find_spec("torch")
    with contextlib.suppress(OSError), open(f"{os.path.dirname((spec and spec.origin) or '/')}/version.py") as file:
        if found := re.search(r"__version__ = .(\d+)\.(\d+)", file.read()):
            return int(found[1]), int(found[2])
    return (0, 0)


def _reap_orphans(command: subprocess.Popen[bytes]) -> bool:
    """Tells whether we still have a child."""
    try:
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            command.poll() if ended.si_pid == command.pid else os.waitpid(ended.si_pid, 0)
    except ChildProcessError:
        return False
    return True


def _group_is_alive(group: int) -> bool:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            state, _, own, *_ = file.read().rpartition(b")")[2].split()
            if int(own) == group and state != b"Z":
                return True
    return False


def _until(holds: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds()


def _die_with_us() -> None:
    """torchrun's last resort reaches only this process."""
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


if __name__ == "__main__":
    sys.exit(become_torchrun(*sys.argv[1:]) if sys.argv[1:] else run_rank())
