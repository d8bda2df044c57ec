"""The node itself, with a Python environment on it."""

from __future__ import annotations

import os


class Host:
    is_isolated = False

    def make_directory(self, directory: str) -> str:
        os.mkdir(directory, 0o700)
        return directory

    def prepare(self) -> None:
        """The environment is ready as it is."""

    def show(self, path: str, read_only: bool = False) -> None:
        """They see all of them."""

    def keep_temporary_files(self, path: str) -> None:
        """The node's /tmp stays."""

    def require_access(self, directory: str, workdir: str) -> None:
        """They have the user's."""

    def command(
        self, directory: str, inside: list[str], workdir: str | None = None, terminal: bool | None = None
    ) -> list[str]:
        return inside

    def clean_up(self, directory: str) -> str:
        return ""
