"""The controller's requests about a job that has been started on this node."""

from __future__ import annotations

import contextlib
import os
import signal
import time

from ..rpc.protocol import load
from ..system import entries, read_json, run, write_json
from . import records, revival, store
from .records import HARMLESS, Excerpt, Foreign, News, Report

_POLL_BYTES = 1 << 19
_TAIL_BYTES = 1 << 15
_FOR_A_VERDICT = ("nodes", "relaunch", "asked", "left_out", "workdir", "launcher", "no_python")


def poll(job: str, node: str, offsets: dict[str, int] | None, seconds: float, excerpt: Excerpt | None = None) -> News:
    """Wait until the job ends here or, given `offsets`, writes more lines."""
    directory, excerpt = store.locate(job, node), excerpt or Excerpt()
    if offsets == {} and excerpt.tail is not None:
        offsets = {name: _start_of_last(excerpt.tail, f"{directory}/{name}") for name in _logs(directory)}
    deadline = time.monotonic() + seconds
    while True:
        running = store.running(directory)
        names = [name for name in _logs(directory) if not excerpt.ranks or name in _logs_of(excerpt.ranks, directory)]
        unread = {} if offsets is None else {n: os.path.getsize(f"{directory}/{n}") - offsets.get(n, 0) for n in names}
        # The last piece of a backlog is left to the next poll, which knows where a line may be cut.
        backlog = {f"{directory}/{n}": size - _POLL_BYTES // 2 for n, size in unread.items() if size > 2 * _POLL_BYTES}
        backlog = backlog if excerpt.streams else {}
        names = [name for name, size in unread.items() if size > 0 and f"{directory}/{name}" not in backlog]
        logs = {} if offsets is None else _new_lines(directory, names, offsets, whole_lines=running)
        logs = {name: text for name, text in logs.items() if not all(HARMLESS in line for line in text.splitlines())}
        if backlog:
            return News(read_json(f"{directory}/job.json").get("nodes"), None, logs, offsets, backlog=backlog)
        if logs or not running or time.monotonic() > deadline:
            own = read_json(f"{directory}/job.json")
            report = None if running or any(size >= _POLL_BYTES for size in unread.values()) else _report(directory)
            name, rejoin = own.get("node", node), own.get("rejoin_seconds", 0)
            return News(own.get("nodes"), report, logs, offsets, name=name, rejoin_seconds=rejoin)
        time.sleep(0.1)


def stop(job: str, node: str, grace: int | None, seconds: float) -> News:
    """Asks for the end, and waits for it up to `seconds`. Asking again does no harm."""
    directory = store.locate(job, node)
    nodes, was_running = read_json(f"{directory}/job.json").get("nodes"), store.running(directory)
    if not nodes:
        return News(None, foreign=_foreign(job))
    ask_to_stop(directory, grace)
    if not has_ended(directory, seconds):
        return News(nodes, was_running=True, grace=store.grace(directory))
    store.sweep(directory)
    return News(nodes, _report(directory), was_running=was_running)


def _foreign(job: str) -> Foreign | None:
    from .. import local
    from ..setup import accounts  # here, since each import costs every poll time
    from . import board

    notice = next((notice for notice in board.read() if notice.id == job and notice.uid != os.getuid()), None)
    if not notice:
        return None
    asker = local.user_name(os.getuid())
    member = asker in read_json(accounts.RECORD).get("accounts", {})
    return Foreign(notice.user, notice.nodes, asker, not member or run("sudo", "-n", "true").status == 0)


def ask_to_stop(directory: str, grace: int | None, by: str = "") -> None:
    status = read_json(f"{directory}/status.json")
    revival.remove(status.get("revival"))
    if "ending" not in status and store.supervised(status):
        terms = {**({} if grace is None else {"grace_seconds": grace}), **({"by": by} if by else {})}
        with contextlib.suppress(OSError):  # a full disk must not keep a job from being stopped
            if terms:
                write_json(f"{directory}/stop.json", {"format": records.FORMAT, **terms})
        with contextlib.suppress(ProcessLookupError):
            os.kill(status["pid"], signal.SIGTERM)


def has_ended(directory: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while store.running(directory):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def await_turn(job: str, node: str, seconds: float) -> Report | None:
    """None once the job has begun. Otherwise whom it waits for, or how it ended."""
    directory, deadline = store.locate(job, node), time.monotonic() + seconds
    while True:
        running, status = store.running(directory), read_json(f"{directory}/status.json")
        if "gpus" in status:
            return None
        if not running:
            return _report(directory)
        if status.get("waiting_for") or time.monotonic() > deadline:
            return Report(waiting_for=status.get("waiting_for") or "its other nodes")
        time.sleep(0.02)


def _logs(directory: str) -> list[str]:
    return [name for name in entries(directory) if name.endswith(".log")]


def _logs_of(ranks: list[int], directory: str) -> list[str]:
    """A node's command may be its first rank itself."""
    first = read_json(f"{directory}/command.json").get("rank")
    itself = first in ranks and not os.path.exists(f"{directory}/rank-{first}.log")
    return [*(f"rank-{rank}.log" for rank in ranks), *(["command.log"] if itself else [])]


def _start_of_last(lines: int, path: str) -> int:
    with open(path, "rb") as file:
        position = size = file.seek(0, os.SEEK_END)
        while position and lines:
            start = file.seek(max(0, position - _POLL_BYTES))
            block = file.read(min(position, size - 1) - start)  # less the last line's own end
            if block.count(b"\n") >= lines:
                return start + len(block.rsplit(b"\n", lines)[0]) + 1
            position, lines = start, lines - block.count(b"\n")
    return position


def _new_lines(directory: str, names: list[str], offsets: dict[str, int], whole_lines: bool) -> dict[str, str]:
    """Moves `offsets` on."""
    found = {}
    for name in names:
        with open(f"{directory}/{name}", "rb") as file:
            file.seek(offsets.get(name, 0))
            data = file.read(_POLL_BYTES)
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        full = len(data) == _POLL_BYTES
        if (whole_lines and not full) or (full and end):
            data = data[:end]
        if data:
            offsets[name] = offsets.get(name, 0) + len(data)
            found[name] = data.decode(errors="replace")
    return found


def _report(directory: str) -> Report:
    status = read_json(f"{directory}/status.json")
    if status and "ending" not in status:
        status["disk_full"] = store.is_full(directory)
    tails = {name: _tail(f"{directory}/{name}") for name in _logs(directory)}
    ranks, results = store.ranks(directory), store.documents(directory, "result-")
    status.update(read_json(f"{directory}/watch.json"), waiting_for="")
    status.update({key: value for key, value in read_json(f"{directory}/job.json").items() if key in _FOR_A_VERDICT})
    return load(Report, dict(status, directory=directory, ranks=ranks, results=results, tails=tails))


def _tail(path: str) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - _TAIL_BYTES))
        return file.read().decode(errors="replace")
