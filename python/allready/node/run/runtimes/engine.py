"""What all runtimes with an image have in common."""

from __future__ import annotations

import re

from ... import system
from ...system import NodeError
from ..records import Container
from .host import Host


class Engine(Host):
    def __init__(self, container: Container) -> None:
        self._container = container

    def show(self, path: str, read_only: bool = False) -> None:
        paths = self._container.read_only if read_only else self._container.mounts
        if path not in paths:
            paths.append(path)

    def run(self, directory: str, inside: list[str]) -> None:
        """Runs a command in it to its end."""
        try:
            done = system.run(*self.command(directory, inside), seconds=3600)
        finally:
            self.clean_up(directory)
        if done.status:
            about_gpus = re.search("could not select device driver|CDI device|nvidia-container", done.message)
            kind: system.FailureKind = "container-gpus" if about_gpus else "refused"
            raise NodeError(f"{self._container.engine} run: {done.message}", kind)
