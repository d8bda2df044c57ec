"""The controller's three requests of a probe: listen, observe, close. No step waits for a peer."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from typing import Any

from .. import containers
from ..jobs import units
from ..system import NodeError, read, read_json, write_json


def listen(archive: str, brief: dict[str, Any]) -> dict[str, Any]:
    runtime = f"/run/user/{os.getuid()}"
    # In memory where possible: a full disk is one of the things to find.
    directory = tempfile.mkdtemp(prefix="allready-probe-", dir=runtime if os.access(runtime, os.W_OK) else None)
    try:
        write_json(f"{directory}/brief.json", brief)
        units.unpack(archive, directory, "workers/torch_facts.py", "workers/triton_trial.py")
        if brief["container"]:
            containers.ensure_image(containers.Container(**brief["container"]))
        units.start(os.path.basename(directory), "probe", directory)
        return {"directory": directory, **_await(directory, "listening.json", 90)}
    except BaseException:
        close(directory)
        raise


def observe(directory: str, peers: dict[str, Any], seconds: float) -> dict[str, Any]:
    write_json(f"{directory}/peers.json", {"peers": peers})
    return _await(directory, "observed.json", seconds)


def close(directory: str) -> dict[str, Any]:
    shutil.rmtree(directory, ignore_errors=True)
    return {}


def keep(directory: str) -> None:
    """The unit's own process: the agent, or the engine's client with the agent in a container."""
    brief = read_json(f"{directory}/brief.json")
    try:
        if brief["container"]:
            command = ["python3", f"{directory}/node.pyz", "agent", directory]
            containers.run(containers.Container(**brief["container"]), directory, command)
        else:
            from . import agent

            agent.run(directory)
    except Exception as error:
        if os.path.isdir(directory):
            write_json(
                f"{directory}/ended.json", {"error": f"{error}\n{read(f'{directory}/agent.log')[-500:]}".strip()}
            )
            time.sleep(5)  # for the controller's request to see it
    close(directory)


def _await(directory: str, name: str, seconds: float) -> dict[str, Any]:
    deadline = time.monotonic() + seconds
    while not (found := read_json(f"{directory}/{name}")):
        if ended := read_json(f"{directory}/ended.json"):
            raise NodeError(f"The probe failed: {ended['error']}")
        if time.monotonic() > deadline or not os.path.isdir(directory):
            raise NodeError(f"The probe timed out after {seconds:g} s. {read(f'{directory}/probe.log')[-500:]}")
        time.sleep(0.01)
    return found
