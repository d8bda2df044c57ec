"""The jobs that a user has on this node: finding them, and reading their records."""

from __future__ import annotations

import contextlib
import os
import socket
from typing import Any

from .. import local
from ..rpc.protocol import kind_of, load
from ..system import entries, read, read_json, write_json
from . import containers, processes, records, revival, units
from .records import JobPart


def locate(job: str, node: str) -> str:
    """This machine's part of a job, by whatever name the controller that launched it knew the machine."""
    named = records.directory(job, node)
    parts = [f"{os.path.dirname(named)}/{name}" for name in entries(os.path.dirname(named))]
    found = next(filter(_is_this_machines, [named, *parts]), named)
    return os.readlink(found) if os.path.islink(found) else found


def machine() -> str:
    """Clones share a machine id."""
    return f"{socket.gethostname()} {read('/etc/machine-id')}"


def _is_this_machines(directory: str) -> bool:
    status = read_json(f"{directory}/status.json")
    this_boot = str(status.get("process")).split()[0] == read("/proc/sys/kernel/random/boot_id")
    return bool(status["machine"] == machine() if "machine" in status else this_boot)


def running(directory: str) -> bool:
    """Also while its node goes down or comes up, if the job is to outlive that."""
    status = read_json(f"{directory}/status.json")
    if not status or "ending" in status:
        return False
    return supervised(status) or revival.is_pending(status)


def supervised(status: dict[str, Any]) -> bool:
    return bool(status) and processes.identity(status["pid"]) == status["process"]


def sweep(directory: str) -> None:
    """A container lives outside our unit."""
    if container := read_json(f"{directory}/job.json").get("container"):
        containers.remove(container["engine"], directory)


def after_unit(directory: str) -> None:
    """systemd calls this however the supervisor has ended."""
    status = read_json(f"{directory}/status.json")
    if status and "ending" not in status and not supervised(status):
        if units.killed_by_oomd():
            with contextlib.suppress(OSError):
                write_json(f"{directory}/status.json", {**status, "out_of_memory": True})
        sweep(directory)


def ranks(directory: str) -> list[dict[str, Any]]:
    return documents(directory, "rank-") + documents(directory, "command.")


def documents(directory: str, prefix: str) -> list[dict[str, Any]]:
    names = [name for name in entries(directory) if name.startswith(prefix) and name.endswith(".json")]
    return list(filter(None, (read_json(f"{directory}/{name}") for name in names)))


def grace(directory: str) -> float:
    """What `stop` asked for, else what `launch` did."""
    return float({**read_json(f"{directory}/job.json"), **read_json(f"{directory}/stop.json")}.get("grace_seconds", 5))


def is_full(directory: str) -> bool:
    error = local.write_error(directory)
    return error is not None and kind_of(error) == "disk-full"


def listing(node: str) -> list[JobPart]:
    found = []
    for identity in entries(records.jobs_root()):
        directory = locate(identity, node)
        if job := read_json(f"{directory}/job.json"):
            is_running = running(directory)
            failed = [rank for rank in ranks(directory) if rank.get("exit") and not rank.get("told_to_stop")]
            failures = sorted((rank["ended"], rank["exit"]) for rank in failed)
            status = read_json(f"{directory}/status.json")
            job.update(ending=status.get("ending"), waiting_for=status.get("waiting_for", "") if is_running else "")
            first_exit = failures[0][1] if failures else None
            alerts = read_json(f"{directory}/watch.json").get("alerts", []) if is_running else []
            found.append(load(JobPart, dict(job, running=is_running, exit=first_exit, alerts=alerts)))
    return found
