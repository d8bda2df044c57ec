"""What a job's processes run in. Each runtime is one module here, and a job's record names it."""

from __future__ import annotations

from typing import Protocol

from ..records import HOST, Container
from .apptainer import Apptainer
from .docker import Docker
from .engine import Engine
from .host import Host
from .podman import Podman

_ENGINES: dict[str, type[Apptainer | Docker | Podman]] = {"apptainer": Apptainer, "docker": Docker, "podman": Podman}


class Runtime(Protocol):
    is_isolated: bool
    """Its processes have neither the node's variables nor its files."""

    def make_directory(self, directory: str) -> str:
        """Makes a job's directory, and returns where that really lies."""

    def prepare(self) -> None:
        """Does now, with time to spare, what would otherwise delay a user's first job by minutes."""

    def show(self, path: str, read_only: bool = False) -> None:
        """Lets the processes see this directory of the node's."""

    def keep_temporary_files(self, path: str) -> None:
        """Has /tmp lie in this new directory, if it would otherwise go when the processes end."""

    def require_access(self, directory: str, workdir: str) -> None:
        """Raises NodeError if the processes could not start in `workdir`."""

    def command(
        self, directory: str, inside: list[str], workdir: str | None = None, terminal: bool | None = None
    ) -> list[str]:
        """Returns what runs `inside` in it. `terminal` is given for a command that reads its input."""

    def clean_up(self, directory: str) -> str:
        """Ends what outlives the command's own process. Returns why, if something may still run."""


def named(name: str, container: Container | None) -> Runtime:
    return _ENGINES[name](container) if container else Host()


def engine(container: Container) -> Engine:
    return _ENGINES[container.engine](container)


def name_of(container: Container | None) -> str:
    return container.engine if container else HOST


def of(container: Container | None) -> Runtime:
    """Returns the runtime of work that has no record, such as a build."""
    return named(name_of(container), container)
