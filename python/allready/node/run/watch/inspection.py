"""The controller's request to see a job's ranks on this node."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from dataclasses import asdict, dataclass, field, replace

from ...rpc.protocol import load
from ...system import read_json, run, write_json
from .. import store
from ..slurm import commands, standing
from .views import Sight

_NOW = ".result-of-inspect"


@dataclass
class Inspection:
    nodes: list[str] | None
    """The job's nodes; None where this one has no such job."""
    name: str
    ranks: list[int]
    running: bool
    sight: Sight | None
    """Now, or else as the job ended; None where it was not watched."""
    parts: list[Inspection] = field(default_factory=list)
    """Under Slurm, the login node answers for all."""
    waiting_for: str = ""


def inspect(job: str, node: str) -> Inspection:
    directory = store.locate(job, node)
    if standing.is_batch(directory):
        return _of_a_batch(directory)
    waiting_for = standing.waiting_for(standing.look(directory)) if standing.is_slurms(directory) else ""
    return replace(_of_a_part(directory, node, store.running(directory)), waiting_for=waiting_for)


def _of_a_part(directory: str, node: str, running: bool) -> Inspection:
    own = read_json(f"{directory}/job.json")
    seen = (_ask(own["watch"]) if running and own.get("watch") else None) or read_json(f"{directory}/watch.json")
    sight = load(Sight, seen) if own.get("watch") else None
    return Inspection(own.get("nodes"), own.get("node", node), own.get("ranks", []), running, sight)


def _of_a_batch(directory: str) -> Inspection:
    """One step of the job's asks all its nodes. For one that does not answer, there is what it last wrote."""
    own, seen = read_json(f"{directory}/job.json"), standing.look(directory, pause=1)
    found = Inspection(
        own["nodes"], own["node"], [], not standing.has_ended(seen), None, [], standing.waiting_for(seen)
    )
    places = [f"{directory}/{place}" for place in standing.places(directory) if not own["batch"]["holds"]]
    trouble = ""
    if places and seen.state == "RUNNING":
        step = commands.in_job(seen.number, f"--nodes={len(places)}", f"--ntasks={len(places)}", "--gres=none")
        done = run(*step, own["python"], "-I", "-S", f"{directory}/node.pyz", "inspect", directory, seconds=40)
        trouble = f"Not every node could be asked, so some of this may be old: {done.message}" if done.status else ""
    for place in places:
        now = standing.fresh_json(place, _NOW)
        with contextlib.suppress(OSError):
            os.unlink(f"{place}/{_NOW}")
        part = load(Inspection, now) if now else _of_a_part(place, "", False)
        if trouble and part.sight:
            part.sight.doubt = trouble
        found.parts += [replace(part, running=found.running)] if part.nodes else []
    return found


def inspect_here(directory: str) -> None:
    """On a compute node. The answer goes by a file, since srun mixes long lines."""
    for place in (f"{directory}/{place}" for place in standing.places(directory)):
        if read_json(f"{place}/job.json").get("node") == os.environ["SLURMD_NODENAME"]:
            write_json(f"{place}/{_NOW}", asdict(_of_a_part(place, "", store.running(place))))


def _ask(address: str) -> dict[str, object] | None:
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as line:
        line.settimeout(15)
        line.connect(f"\0{address}")
        line.sendall(b'{"purpose": "inspect"}\n')
        with line.makefile("rb") as answer:
            return dict(json.loads(answer.readline()))
    return None
