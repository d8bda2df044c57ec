"""The controller's requests about a job that has been started on this node."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from dataclasses import replace

from ..rpc.protocol import load
from ..system import NodeError, entries, read_json, run, write_json
from . import outputs, records, revival, store
from .records import HARMLESS, Excerpt, Foreign, News, Report
from .slurm import standing, submission

_POLL_BYTES = 1 << 19
_TAIL_BYTES = 1 << 15
_FOR_A_VERDICT = (
    "nodes",
    "relaunch",
    "asked",
    "left_out",
    "workdir",
    "launcher",
    "no_python",
    "by_slurm",
    "command",
    "data",
    "independent",
)
_MOST_WRITTEN = 2000
# On a login node, each look is felt by a file server, and each answer means a new Python for the next poll.
_SHARED_PAUSE, _GATHERING_SECONDS = 0.5, 3


def poll(job: str, node: str, offsets: dict[str, int] | None, seconds: float, excerpt: Excerpt | None = None) -> News:
    """Wait until the job ends here or, given `offsets`, writes more lines."""
    directory, excerpt = store.locate(job, node), excerpt or Excerpt()
    if offsets == {} and excerpt.tail is not None:
        offsets = {name: _start_of_last(excerpt.tail, f"{directory}/{name}") for name in _logs(directory)}
    deadline, is_batch = time.monotonic() + seconds, standing.is_batch(directory)
    while (
        is_batch
        and time.monotonic() < deadline - seconds + min(seconds, _GATHERING_SECONDS)
        and store.running(directory)
    ):
        time.sleep(_SHARED_PAUSE / 2)
    while True:
        running = store.running(directory)
        names = [name for name in _logs(directory) if not excerpt.ranks or _is_of(excerpt.ranks, f"{directory}/{name}")]
        unread = {} if offsets is None else {n: _size(f"{directory}/{n}") - offsets.get(n, 0) for n in names}
        # The last piece of a backlog is left to the next poll, which knows where a line may be cut.
        backlog = {f"{directory}/{n}": size - _POLL_BYTES // 2 for n, size in unread.items() if size > 2 * _POLL_BYTES}
        backlog = backlog if excerpt.streams and not is_batch else {}
        names = [name for name, size in unread.items() if size > 0 and f"{directory}/{name}" not in backlog]
        logs = {} if offsets is None else _new_lines(directory, names, offsets, whole_lines=running)
        logs = {name: text for name, text in logs.items() if not all(HARMLESS in line for line in text.splitlines())}
        if backlog:
            return News(read_json(f"{directory}/job.json").get("nodes"), None, logs, offsets, backlog=backlog)
        remark = _remark(directory) if running and standing.is_slurms(directory) else ""
        if logs or not running or time.monotonic() > deadline or remark != excerpt.remark:
            own = read_json(f"{directory}/job.json")
            report = None if running or any(size >= _POLL_BYTES for size in unread.values()) else _report(directory)
            name, rejoin = own.get("node", node), own.get("rejoin_seconds", 0)
            news = News(own.get("nodes"), report, logs, offsets, name=name, rejoin_seconds=rejoin, remark=remark)
            news.sources = {
                p: read_json(f"{directory}/{p}/job.json").get("node", "") for p in standing.places(directory)
            }
            return news
        time.sleep(_SHARED_PAUSE if is_batch else 0.1)


def _remark(directory: str) -> str:
    seen, own = standing.look(directory), read_json(f"{directory}/job.json")
    if own["node"] != own["nodes"][0]:
        return ""
    if seen.trouble.startswith(standing.ELSEWHERE):
        return seen.trouble
    if seen.trouble:
        return f"Slurm does not answer, which harms no job that runs: {seen.trouble}"
    return f"Waiting for {standing.waiting_for(seen)}." if standing.waiting_for(seen) and seen.reason else ""


def _size(path: str) -> int:
    """NFS tells the size of now only to someone who opens the file."""
    with open(path, "rb") as file:
        return file.seek(0, os.SEEK_END)


def stop(job: str, node: str, grace: int | None, seconds: float) -> News:
    """Asks for the end, and waits for it up to `seconds`. Asking again does no harm."""
    directory = store.locate(job, node)
    nodes, was_running = read_json(f"{directory}/job.json").get("nodes"), store.running(directory)
    if not nodes:
        return News(None, foreign=_foreign(job))
    ask_to_stop(directory, grace)
    if not has_ended(directory, seconds):
        return News(nodes, was_running=True, grace=store.grace(directory))
    if trouble := store.sweep(directory):
        raise NodeError(trouble)
    return News(nodes, _report(directory), was_running=was_running)


def _foreign(job: str) -> Foreign | None:
    from .. import local
    from ..setup import accounts  # here, since each import costs every poll time
    from .slurm import own

    notice = next((notice for notice in own.notices() if notice.id == job and notice.uid != os.getuid()), None)
    if not notice:
        return None
    asker = local.user_name(os.getuid())
    member = asker in read_json(accounts.RECORD).get("accounts", {})
    return Foreign(notice.user, notice.nodes, asker, not member or run("sudo", "-n", "true").status == 0)


def ask_to_stop(directory: str, grace: int | None, by: str = "") -> None:
    if standing.is_slurms(directory) and store.running(directory):
        submission.ask_to_stop(directory, grace, by)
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
        time.sleep(_SHARED_PAUSE if standing.is_batch(directory) else 0.05)
    return True


def await_turn(job: str, node: str, seconds: float) -> Report | None:
    """None once the job has begun. Otherwise whom it waits for, or how it ended."""
    directory, deadline = store.locate(job, node), time.monotonic() + seconds
    if standing.is_slurms(directory):
        time.sleep(1)  # until Slurm has considered it, there is no reason to tell
        waiting_for = standing.waiting_for(standing.look(directory, pause=0))
        if waiting_for:
            return Report(waiting_for=waiting_for)
        return None if store.running(directory) else _report(directory)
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
    """From the job's directory."""
    places = (
        [f"{place}/" for place in (standing.OURS, *standing.places(directory))]
        if standing.is_batch(directory)
        else ["", f"{standing.OURS}/"]
    )
    return [place + name for place in places for name in entries(f"{directory}/{place}") if name.endswith(".log")]


def _is_of(ranks: list[int], path: str) -> bool:
    """A node's command may be its first rank itself."""
    directory, name = os.path.split(path)
    first = read_json(f"{directory}/command.json").get("rank") if name == "command.log" else None
    itself = first in ranks and not os.path.exists(f"{directory}/rank-{first}.log")
    return itself or name in (f"rank-{rank}.log" for rank in ranks)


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
    report = _of_slurms(directory) if standing.is_slurms(directory) else _of_a_supervisor(directory)
    succeeded = report.ending is not None and report.ending.reason == "succeeded"
    written = outputs.written(directory, 1 if succeeded else _MOST_WRITTEN)
    return replace(
        report, written=written, parts={node: replace(own, written=written) for node, own in report.parts.items()}
    )


def _of_slurms(directory: str) -> Report:
    began = [place for place in store.parts(directory) if os.path.exists(f"{place}/status.json")]
    parts = {read_json(f"{place}/job.json")["node"]: _of_a_supervisor(place) for place in began if _has_a_job(place)}
    report = replace(_of_a_supervisor(directory), parts=parts, ending=store.batch_ending(directory))
    if standing.is_batch(directory):
        count = read_json(f"{directory}/job.json")["batch"]["nodes"]
        report = replace(report, nodes=list(map(str, range(count))), by_slurm=True, tails={})
    return replace(report, slurm_state=standing.look(directory).state, slurm_log=standing.last_run(directory))


def _has_a_job(place: str) -> bool:
    """A node that was only held has none."""
    return os.path.exists(f"{place}/job.json")


def _of_a_supervisor(directory: str) -> Report:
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
