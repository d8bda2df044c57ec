"""The controller's request to see a job's ranks on this node."""

from __future__ import annotations

import contextlib
import json
import socket
from dataclasses import dataclass

from ...rpc.protocol import load
from ...system import read_json
from .. import store
from .views import Sight


@dataclass
class Inspection:
    nodes: list[str] | None
    """The job's nodes; None where this one has no such job."""
    name: str
    ranks: list[int]
    running: bool
    sight: Sight | None
    """Now, or else as the job ended; None where it was not watched."""


def inspect(job: str, node: str) -> Inspection:
    directory = store.locate(job, node)
    own, running = read_json(f"{directory}/job.json"), store.running(directory)
    seen = (_ask(own["watch"]) if running and own.get("watch") else None) or read_json(f"{directory}/watch.json")
    sight = load(Sight, seen) if own.get("watch") else None
    return Inspection(own.get("nodes"), own.get("node", node), own.get("ranks", []), running, sight)


def _ask(address: str) -> dict[str, object] | None:
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as line:
        line.settimeout(15)
        line.connect(f"\0{address}")
        line.sendall(b'{"purpose": "inspect"}\n')
        with line.makefile("rb") as answer:
            return dict(json.loads(answer.readline()))
    return None
