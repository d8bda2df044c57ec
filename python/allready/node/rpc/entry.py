"""Where the archive of node code starts: to answer one request, or as a program that runs on its own."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from . import protocol

_AT_BOOT = {"restore": "setup.boot:restore", "guard": "setup.boot:guard_jobs", "cables": "setup.cables.ports:restore"}
_PROGRAMS = {
    "supervise": "run.supervisor:supervise",
    "sweep": "run.store:after_unit",
    "probe": "run.probe.control:keep",
    "agent": "run.probe.agent:run",
}


def answer(function: str, arguments: dict[str, Any]) -> None:
    """The answer stands behind a mark, because login scripts print too."""
    result = protocol.attempt(lambda: protocol.call(function, arguments))
    print(f"\n{protocol.ANSWER_MARK}{json.dumps(result)}", flush=True)
    os._exit(0)  # the controller waits, and taking Python apart is a tenth of a call


def main() -> None:
    if sys.argv[1] in _AT_BOOT:
        protocol.named(_AT_BOOT[sys.argv[1]])()
        return
    verb, directory = sys.argv[1], os.path.abspath(sys.argv[2])
    protocol.named("setup.limits:use_all")()
    if verb == "shell":
        protocol.named("run.terminal:open_shell")(directory)
    log = os.open(f"{directory}/{verb}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(log, sys.stderr.fileno())
    protocol.named(_PROGRAMS[verb])(directory)
