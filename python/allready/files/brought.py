"""What `fetch` has put in a directory. Such a file may be replaced, and is no part of a project, until it is edited.

The record is a list of entries that each end in a zero byte. An entry is a name; or a slash, the file's version, its
marks here and on the node, and its name, with line ends between them.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from allready.node.run import origin
from allready.node.system import sha256

RECORD = ".allready-fetched"


@dataclass(frozen=True)
class Receipt:
    version: str
    mark: str
    source: str
    """The mark of the file on its node."""


def version_of(path: Path) -> str:
    """Without the mode, which some drives do not keep. A link's target is hashed too, since it may hold anything."""
    if path.is_symlink():
        return "link " + os.fsencode(os.readlink(path)).hex()
    return (sha256(str(path)) or "") if path.is_file() else ""


class Brought:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._receipts: dict[str, Receipt | None] = {}
        try:
            entries = [os.fsdecode(entry) for entry in (directory / RECORD).read_bytes().split(b"\0")[:-1]]
        except OSError:
            entries = []
        for entry in entries:
            if not entry.startswith("/"):
                self._receipts[entry] = None
            elif entry.count("\n") >= 3:
                *facts, name = entry[1:].split("\n", 3)
                self._receipts[name] = Receipt(*facts)

    def __contains__(self, name: str) -> bool:
        return name in self._receipts

    def receipt(self, name: str) -> Receipt | None:
        """None unless the file is as `fetch` left it. It is read only if it has been touched, or moved."""
        receipt, path = self._receipts.get(name), self._directory / name
        if not receipt or not os.path.lexists(path):
            return None
        return receipt if origin.mark(path.lstat()) == receipt.mark or version_of(path) == receipt.version else None

    def receipts(self) -> list[Receipt]:
        return list(filter(None, map(self.receipt, self._receipts)))

    def names(self) -> list[str]:
        """Of those that are not known to have been edited."""
        return [name for name, receipt in self._receipts.items() if not receipt or self.receipt(name)]

    def add(self, name: str, version: str, source: str) -> None:
        receipt = self._receipts[name] = Receipt(version, origin.mark((self._directory / name).lstat()), source)
        # In one write, since each node's files are fetched by a process of their own.
        with open(self._directory / RECORD, "ab", buffering=0) as record:
            record.write(os.fsencode(f"/{receipt.version}\n{receipt.mark}\n{receipt.source}\n{name}\0"))
