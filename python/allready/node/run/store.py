"""The jobs that a user has on this node: finding them, and reading their records."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..rpc.protocol import load
from ..system import entries, read_json, tolerating, write_json
from . import part, records, runtimes, schedulers, units
from .inside import runs
from .records import Container
from .reports import JobPart
from .slurm import job_state


def locate(job: str, node: str) -> str:
    """This machine's part of a job, by whatever name the controller that launched it knew the machine."""
    if os.path.isdir(link := job_state.link(os.getuid(), job)) and os.path.islink(link):
        directory = os.readlink(link)
        schedulers.of(directory).drop_if_passed_over(directory)
        return directory
    named = records.directory(job, node)
    parts = [f"{os.path.dirname(named)}/{name}" for name in entries(os.path.dirname(named))]
    ours = next(filter(_is_this_machines, [named, *parts]), named)
    return os.readlink(ours) if os.path.islink(ours) else ours


def _is_this_machines(directory: str) -> bool:
    return schedulers.of(directory).is_this_machines(directory)


def running(directory: str) -> bool:
    """Tells whether the job runs or waits."""
    return schedulers.of(directory).running(directory)


def clean_up(directory: str) -> str:
    """Ends what lives outside the job's unit, such as a container. Returns why, if that may still run."""
    record = records.read(directory)
    container = load(Container, record["container"]) if record.get("container") else None
    return runtimes.named(record.get("runtime", records.HOST), container).clean_up(directory)


def after_unit(directory: str) -> None:
    """systemd calls this however the supervisor has ended."""
    status = read_json(f"{directory}/status.json")
    if status and "ending" not in status and not part.is_supervised(status):
        if units.killed_by_oomd():
            with tolerating(OSError):
                write_json(f"{directory}/status.json", {**status, "out_of_memory": True})
        if trouble := clean_up(directory):
            print(trouble, file=sys.stderr)


def grace(directory: str) -> float:
    """Returns the seconds that `stop` asked for, else those that `launch` did."""
    asked = read_json(f"{directory}/{schedulers.of(directory).stop_file}")
    return float({**records.read(directory), **asked}.get("grace_seconds", 5))


def listing(node: str) -> list[JobPart]:
    directories = (locate(job, node) for job in entries(records.jobs_root()))
    return [_listed(directory, record) for directory in directories if (record := records.read(directory))]


def part_of(job: str, node: str) -> JobPart:
    directory = locate(job, node)
    return _listed(directory, records.read(directory))


def _listed(directory: str, record: dict[str, Any]) -> JobPart:
    scheduler = schedulers.named(record["scheduler"])
    is_running = scheduler.running(directory)
    places = scheduler.parts(directory)
    ranks = [rank for place in places for rank in part.ranks(place)]
    failures = sorted(
        (rank["ended"], rank["exit"]) for rank in ranks if rank.get("exit") and not rank.get("told_to_stop")
    )
    state = {
        "nodes": scheduler.nodes(directory, record),
        "running": is_running,
        "exit": failures[0][1] if failures else None,
        "ending": None,
        "alerts": read_json(f"{places[0]}/watch.json").get("alerts", []) if is_running else [],
        "waiting_for": scheduler.waiting_for(directory) if is_running else "",
        "runs": read_json(f"{places[0]}/{runs.PROGRESS}") or None,
        "doubt": scheduler.doubt(directory) if is_running else "",
    }
    listed = load(JobPart, {**record, **state})
    listed.ending = None if is_running else scheduler.ending(directory)
    return listed
