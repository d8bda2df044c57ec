"""The jobs that a user has on this node: finding them, and reading their records."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
from typing import Any

from .. import local
from ..rpc.protocol import kind_of, load
from ..system import entries, read, read_json, write_json
from . import containers, processes, records, revival, units
from .records import Ending, JobPart
from .slurm import standing


def locate(job: str, node: str) -> str:
    """This machine's part of a job, by whatever name the controller that launched it knew the machine."""
    if os.path.isdir(seated := standing.link(os.getuid(), job)) and os.path.islink(seated):
        return os.readlink(seated)
    named = records.directory(job, node)
    parts = [f"{os.path.dirname(named)}/{name}" for name in entries(os.path.dirname(named))]
    found = next(filter(_is_this_machines, [named, *parts]), named)
    return os.readlink(found) if os.path.islink(found) else found


def machine() -> str:
    """Clones share a machine id."""
    return f"{socket.gethostname()} {read('/etc/machine-id')}"


def _is_this_machines(directory: str) -> bool:
    if standing.is_batch(directory):  # any of a site's login nodes can look after it
        return True
    status = read_json(f"{directory}/status.json")
    this_boot = str(status.get("process")).split()[0] == read("/proc/sys/kernel/random/boot_id")
    return bool(status["machine"] == machine() if "machine" in status else this_boot)


def running(directory: str) -> bool:
    """Also while its node goes down or comes up, if the job is to outlive that, and while Slurm has it waiting."""
    if standing.is_slurms(directory):
        return not standing.has_ended(standing.look(directory))
    status = read_json(f"{directory}/status.json")
    if not status or "ending" in status:
        return False
    return supervised(status) or revival.is_pending(status)


def supervised(status: dict[str, Any]) -> bool:
    return bool(status) and processes.identity(status["pid"]) == status["process"]


def sweep(directory: str) -> str:
    """A container lives outside our unit. Tells why, if it may still run."""
    container = read_json(f"{directory}/job.json").get("container")
    return containers.remove(container["engine"], directory) if container else ""


def after_unit(directory: str) -> None:
    """systemd calls this however the supervisor has ended."""
    status = read_json(f"{directory}/status.json")
    if status and "ending" not in status and not supervised(status):
        if units.killed_by_oomd():
            with contextlib.suppress(OSError):
                write_json(f"{directory}/status.json", {**status, "out_of_memory": True})
        if trouble := sweep(directory):
            print(trouble, file=sys.stderr)


def ranks(directory: str) -> list[dict[str, Any]]:
    return documents(directory, "rank-") + documents(directory, "command.")


def documents(directory: str, prefix: str) -> list[dict[str, Any]]:
    names = [name for name in entries(directory) if name.startswith(prefix) and name.endswith(".json")]
    return list(filter(None, (read_json(f"{directory}/{name}") for name in names)))


def grace(directory: str) -> float:
    """What `stop` asked for, else what `launch` did."""
    asked = read_json(f"{directory}/{standing.STOP if standing.is_slurms(directory) else 'stop.json'}")
    return float({**read_json(f"{directory}/job.json"), **asked}.get("grace_seconds", 5))


def is_full(directory: str) -> bool:
    error = local.write_error(directory)
    return error is not None and kind_of(error) == "disk-full"


def parts(directory: str) -> list[str]:
    """The directories that supervisors have written in."""
    return [f"{directory}/{place}" for place in standing.places(directory)] or [directory]


def batch_ending(directory: str) -> Ending:
    """Of a job under Slurm, which has ended."""
    state = standing.look(directory).state
    count = read_json(f"{directory}/job.json")["batch"]["nodes"] if standing.is_batch(directory) else 1
    endings = [
        load(Ending, own) for part in parts(directory) if (own := read_json(f"{part}/status.json").get("ending"))
    ]
    failures = [ending for ending in endings if ending.reason != "succeeded"]
    if len(endings) >= count and not failures:
        return Ending("succeeded")
    if state == "CANCELLED" or os.path.exists(f"{directory}/{standing.STOP}"):
        return Ending("stopped", by=read_json(f"{directory}/{standing.STOP}").get("by", ""))
    return Ending("time-limit") if state == "TIMEOUT" else next(iter(failures), Ending("lost"))


def listing(node: str) -> list[JobPart]:
    found = []
    for identity in entries(records.jobs_root()):
        directory = locate(identity, node)
        if job := read_json(f"{directory}/job.json"):
            is_running, first = running(directory), parts(directory)[0]
            ended = [rank for part in parts(directory) for rank in ranks(part)]
            failures = sorted(
                (own["ended"], own["exit"]) for own in ended if own.get("exit") and not own.get("told_to_stop")
            )
            status = read_json(f"{directory}/status.json")
            if standing.is_batch(directory):
                job["nodes"] = read_json(f"{first}/job.json").get("nodes", []) if first != directory else []
            if standing.is_slurms(directory):
                ending = None if is_running else vars(batch_ending(directory))
                status = {"ending": ending, "waiting_for": standing.waiting_for(standing.look(directory))}
            job.update(ending=status.get("ending"), waiting_for=status.get("waiting_for", "") if is_running else "")
            first_exit = failures[0][1] if failures else None
            alerts = read_json(f"{first}/watch.json").get("alerts", []) if is_running else []
            found.append(load(JobPart, dict(job, running=is_running, exit=first_exit, alerts=alerts)))
    return found
