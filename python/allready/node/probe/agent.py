"""Listens for its peers' probes, and makes its own when asked. It talks to the controller through files."""

from __future__ import annotations

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..protocol import load
from ..system import read_json, write_json
from . import paths, surroundings
from .observations import ProbePlan


def run(directory: str) -> None:
    """Ends when its directory is removed, or when its time is up."""
    plan = load(ProbePlan, read_json(f"{directory}/plan.json"))
    deadline = time.monotonic() + plan.lifetime
    ports: dict[str, int] = {}
    answered: list[int] = []
    for purpose, choices in plan.ports.items():
        opened = next(filter(None, (paths.listen(plan.address, port, plan.token, answered) for port in choices)), None)
        ports.update({purpose: opened.getsockname()[1]} if opened else {})
    rails = {address: paths.listen(address, 0, plan.token, answered) for address in plan.rails}
    rail_ports = {address: opened.getsockname()[1] for address, opened in rails.items() if opened}
    write_json(f"{directory}/listening.json", {"ports": ports, "rails": rail_ports})
    asked = False
    while os.path.exists(f"{directory}/plan.json") and time.monotonic() < deadline:
        if not asked and (request := read_json(f"{directory}/peers.json")):
            asked, patience = True, time.monotonic() + 1
            found, calls = _observe(directory, plan, request["peers"]), len(ports) * len(request["peers"])
            calls += len(found["rails"])
            while len(answered) < calls and time.monotonic() < patience:
                time.sleep(0.01)
            write_json(f"{directory}/observed.json", {**found, "heard_all": len(answered) >= calls})
        time.sleep(0.02)


def _observe(directory: str, plan: ProbePlan, peers: dict[str, Any]) -> dict[str, Any]:
    wanted = {address for own in plan.rails.values() for address in own}
    further = {address: port for peer in peers.values() for address, port in peer["rails"].items() if address in wanted}
    with ThreadPoolExecutor(2 + len(further)) as pool:
        names = pool.submit(surroundings.resolve, plan.names)
        rails = {to: pool.submit(paths.probe, to, port, plan.token, plan.seconds, True) for to, port in further.items()}
        found: dict[str, Any] = {"paths": paths.probe_all(peers, plan.token, plan.seconds)}
    found["rails"] = {address: call.result()[0] for address, call in rails.items()}
    found.update(names=names.result(), resources=surroundings.resources())
    found.update(proxy_bypass=surroundings.proxy_bypass(), library_path=surroundings.library_path())
    if plan.container:
        found["installed_torch"] = surroundings.installed_torch()
    # Last, so that a slow import cannot make a peer's probe time out.
    if plan.torch_seconds:
        found["torch"] = surroundings.try_torch(plan.python, f"{directory}/torch_facts.py", plan.env)
    return found
