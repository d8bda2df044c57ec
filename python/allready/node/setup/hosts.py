"""allready's block in /etc/hosts. Every edit is marked, so that the file can be put back exactly."""

from __future__ import annotations

import errno
import hashlib
import ipaddress
import os
from dataclasses import dataclass

from .. import blocks
from ..system import relabel, write

PATH = "/etc/hosts"
_REMARK = ": cluster nodes. Edits inside this block are undone."
_DISABLED = "#allready-disabled# "
_KEPT = " # allready kept these names from the line above"


@dataclass
class HostLine:
    address: str
    names: list[str]


class Block:
    """What a file should hold. One serves many nodes, and tells of each without going through all its lines again."""

    def __init__(self, entries: list[HostLine]) -> None:
        self.entries = entries
        self.address_of = {name.lower(): entry.address for entry in entries for name in entry.names}
        self.lines = [f"{entry.address}\t{' '.join(entry.names)}" for entry in entries]
        self._digest = _digest(self.lines)

    def is_in(self, abridged_text: str) -> bool:
        """Whether `render` would leave that file as it is."""
        return _with_block(abridged_text, self.address_of, [self._digest] if self.lines else []) == abridged_text


def render(text: str, entries: list[HostLine]) -> str:
    """`text` with a block for `entries`, and no other line that gives their names another address."""
    block = Block(entries)
    return _with_block(text, block.address_of, block.lines)


def abridged(text: str) -> str:
    """With a digest for the lines of our block, which would make all nodes' surveys grow with their square."""
    outside, inside = blocks.split(text)
    if not inside or text != blocks.join(outside, inside, _REMARK):
        return text
    return blocks.join(outside, [_digest(inside)], _REMARK)


def _digest(lines: list[str]) -> str:
    return "# " + hashlib.sha256(ascii(lines).encode()).hexdigest()


def _with_block(text: str, address_of: dict[str, str], block: list[str]) -> str:
    original = restore(text)
    if not block:
        return original
    lines = []
    for line in blocks.split(original)[0]:
        address, *names = _fields(line) or [""]
        kept = [name for name in names if _same(address_of.get(name.lower(), address), address)]
        if kept == names:
            lines.append(line)
            continue
        lines.append(_DISABLED + line)
        if kept:
            lines.append(f"{address}\t{' '.join(kept)}{_KEPT}")
    return blocks.join(lines, block, _REMARK)


def restore(text: str) -> str:
    """`text` as it was before `render`."""
    lines = [line for line in blocks.split(text)[0] if line.startswith(_DISABLED) or not line.strip().endswith(_KEPT)]
    restored = blocks.join([line.removeprefix(_DISABLED) for line in lines], [])
    return text if restored == text + "\n" else restored


def full_name(text: str, hostname: str) -> str | None:
    """The dotted name on a line of the file's own that also has the bare one. `gpu1.ipmi` stands alone."""
    for _, *names in own_lines(text):
        dotted = [name for name in names if name.lower().startswith(f"{hostname.lower()}.")]
        if dotted and hostname.lower() in map(str.lower, names):
            return dotted[0]
    return None


def own_lines(text: str) -> list[list[str]]:
    """Each as its address and names, as they were before `render`."""
    return list(filter(None, map(_fields, blocks.split(restore(text))[0])))


def load() -> str:
    try:
        with open(PATH, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def save(text: str) -> None:
    path, data = os.path.realpath(PATH), text.encode(errors="surrogateescape")
    try:
        write(path, data, os.stat(path).st_mode & 0o7777 if os.path.exists(path) else 0o644)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        with open(path, "wb") as file:  # a bind mount cannot be replaced
            file.write(data)
    relabel(path)


def _fields(line: str) -> list[str]:
    return line.lstrip("\ufeff").partition("#")[0].split()


def _same(one: str, other: str) -> bool:
    try:
        return ipaddress.ip_address(one) == ipaddress.ip_address(other)
    except ValueError:
        return one == other
