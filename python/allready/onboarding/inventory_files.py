"""Finding the one file to edit, and replacing it safely."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from allready.model.errors import InputError
from allready.node.system import write
from allready.onboarding.inventory_text import USERS, CannotEdit


@dataclass(frozen=True)
class Edit:
    path: Path
    text: str

    def save(self) -> None:
        target = self.path.resolve()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            mode = target.stat().st_mode & 0o7777 if target.exists() else 0o644
            write(str(target), self.text.encode(errors="surrogateescape"), mode)
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error}.", "Name a place where you may write.") from None


def prepare(files: list[Path], change: Callable[[str], str], by_hand: str) -> Edit:
    """The first of `files` that takes the change. Nothing is written yet."""
    for path in files:
        raw = path.read_bytes().decode(errors="surrogateescape")
        try:
            text = change(raw.replace("\r\n", "\n"))
        except CannotEdit:
            continue
        if os.access(path, os.W_OK):
            return Edit(path, text.replace("\n", "\r\n") if "\r\n" in raw else text)
    raise InputError("allready cannot make this edit to the inventory safely, and has changed nothing.", by_hand)


def host_files(sources: list[str]) -> list[Path]:
    found = []
    for source in map(Path, sources):
        found += sorted(source.iterdir()) if source.is_dir() else [source]
    return [
        path for path in found if path.is_file() and path.suffix not in (".example", ".md", ".bak", ".orig", ".json")
    ]


def user_files(sources: list[str]) -> list[Path]:
    """Files of group variables that declare the members already."""
    homes = {path if path.is_dir() else path.parent for path in map(Path, sources)}
    found = [path for home in sorted(homes) for path in sorted((home / "group_vars").rglob("*")) if path.is_file()]
    return [path for path in found if re.search(rf"(?m)^{USERS}:", path.read_text(errors="replace"))]
