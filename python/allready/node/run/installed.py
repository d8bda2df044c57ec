"""What the Python that would run a job has, natively or in its image."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass

from ..rpc.protocol import load
from ..system import must
from . import containers
from .containers import Container

_PROGRAM = """
import json, platform, sys
from importlib import metadata
found = {d.metadata["Name"]: d for d in reversed(list(metadata.distributions())) if d.metadata["Name"]}
print(json.dumps({
    "python": "%d.%d" % sys.version_info[:2],
    "arch": platform.machine(),
    "glibc": platform.libc_ver()[1] or "2.17",
    "packages": {name: own.version for name, own in found.items()},
    "torch_needs": "torch" in found and found["torch"].requires or [],
}))
"""


@dataclass
class Installed:
    python: str
    arch: str
    glibc: str
    packages: dict[str, str]
    torch_needs: list[str]


def installed(python: str, container: Container | None) -> Installed:
    with tempfile.TemporaryDirectory() as empty:
        command = [python, "-c", f"import sys; del sys.path[0]\n{_PROGRAM}"]
        if container:
            containers.ensure_image(container)
            command = containers.command(container, empty, command)
        return load(Installed, json.loads(must(*command, seconds=600).splitlines()[-1]))
