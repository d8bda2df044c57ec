"""The controller's requests about a job that has been started on this node."""

from __future__ import annotations

import os
import time
from dataclasses import replace

from ..system import NodeError, read_json, run
from . import logs, outputs, records, schedulers, store
from .records import HARMLESS
from .reports import Excerpt, Foreign, News, Report
from .slurm import job_state
from .watch.inspection import Inspection

_MOST_WRITTEN = 2000
_LEAST_POLL_PAUSE = 0.1


def poll(job: str, node: str, offsets: dict[str, int] | None, seconds: float, excerpt: Excerpt | None = None) -> News:
    """Waits until the job ends here or, given `offsets`, writes more lines."""
    directory = store.locate(job, node)
    scheduler = schedulers.of(directory)
    excerpt = excerpt or Excerpt()
    if offsets == {} and excerpt.tail is not None:
        names = scheduler.log_names(directory)
        offsets = {name: logs.start_of_last(excerpt.tail, f"{directory}/{name}") for name in names}
    deadline = time.monotonic() + seconds
    while True:
        running = scheduler.running(directory)
        if scheduler.drop_if_passed_over(directory):
            return News(None)
        unread = {} if offsets is None else _unread(directory, scheduler.log_names(directory), offsets, excerpt.ranks)
        ends = {name: (offsets or {}).get(name, 0) + size for name, size in unread.items()}
        backlog = {name: size for name, size in unread.items() if size > logs.BACKLOG_BYTES}
        names = [name for name in unread if name not in backlog]
        lines = logs.new_lines(directory, names, offsets, whole_lines=running) if offsets is not None else {}
        lines = {name: text for name, text in lines.items() if not all(HARMLESS in line for line in text.splitlines())}
        remark = scheduler.remark(directory) if running else ""
        if lines or backlog or not running or time.monotonic() > deadline or remark != excerpt.remark:
            record = read_json(f"{directory}/job.json")
            is_over = not running and all(size < logs.POLL_BYTES for size in unread.values())
            return News(
                record.get("nodes"),
                _with_files(directory, scheduler.report(directory)) if is_over else None,
                lines,
                offsets,
                name=record.get("node", node),
                rejoin_seconds=record.get("rejoin_seconds", 0),
                was_running=running,
                backlog=backlog,
                ends=ends,
                directory=directory,
                sources={
                    p: read_json(f"{directory}/{p}/job.json").get("node", "") for p in job_state.places(directory)
                },
                remark=remark,
            )
        time.sleep(max(scheduler.pause_seconds, _LEAST_POLL_PAUSE))


def _unread(directory: str, names: list[str], offsets: dict[str, int], ranks: list[int]) -> dict[str, int]:
    """Returns how many bytes each log of these ranks has past its offset, if any."""
    names = [name for name in names if not ranks or logs.is_of(ranks, f"{directory}/{name}")]
    sizes = {name: logs.size(f"{directory}/{name}") - offsets.get(name, 0) for name in names}
    return {name: size for name, size in sizes.items() if size > 0}


def stop(job: str, node: str, grace: int | None, seconds: float) -> News:
    """Asks for the end, and waits for it up to `seconds`. Asking again does no harm."""
    directory = store.locate(job, node)
    nodes = records.read(directory).get("nodes")
    was_running = store.running(directory)
    if not nodes:
        return News(None, foreign=_foreign(job))
    ask_to_stop(directory, grace)
    if not has_ended(directory, seconds):
        return News(nodes, was_running=True, grace=store.grace(directory))
    if trouble := store.clean_up(directory):
        raise NodeError(trouble)
    return News(nodes, _with_files(directory, schedulers.of(directory).report(directory)), was_running=was_running)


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
    schedulers.of(directory).ask_to_stop(directory, grace, by)


def has_ended(directory: str, seconds: float) -> bool:
    """Waits up to `seconds` for the job's end."""
    scheduler = schedulers.of(directory)
    deadline = time.monotonic() + seconds
    while scheduler.running(directory):
        if time.monotonic() > deadline:
            return False
        time.sleep(scheduler.pause_seconds)
    return True


def await_turn(job: str, node: str, seconds: float) -> Report | None:
    """Returns None once the job has begun. Otherwise whom it waits for, or how it ended."""
    directory = store.locate(job, node)
    if not records.read(directory):  # Slurm has given it other nodes
        return None
    report = schedulers.of(directory).await_start(directory, seconds)
    return _with_files(directory, report) if report and not report.waiting_for else report


def inspect(job: str, node: str) -> Inspection:
    directory = store.locate(job, node)
    return schedulers.of(directory).inspect(directory, node)


def _with_files(directory: str, report: Report) -> Report:
    succeeded = report.ending is not None and report.ending.reason == "succeeded"
    written = outputs.written(directory, 1 if succeeded else _MOST_WRITTEN)
    parts = {node: replace(part, written=written) for node, part in report.parts.items()}
    return replace(report, written=written, parts=parts)
