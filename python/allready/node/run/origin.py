"""What a job started with on this node, by content. All that differs from it later is the job's doing."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field

from ..system import read_json, write_json
from .depot.trees import Entry
from .records import FORMAT

RECORD = ".origin.json"
ABSENT = ""
UNKNOWN = "?"


def version(digest: str, executable: bool, link: str | None) -> str:
    """Equal for two files that a job could not tell apart."""
    return f"-> {link}" if link is not None else digest + ("+x" if executable and digest else "")


def version_by_time(modified: int) -> str:
    """All that sent.json, which a job without our record has, knows of a file."""
    return f"@{modified}"


def mark(facts: os.stat_result) -> str:
    """No program can change a file and keep this, so it saves reading the file again."""
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns} {facts.st_ino}"


@dataclass
class Origin:
    """By path, from the job's directory."""

    sent: dict[str, str] = field(default_factory=dict)
    """The versions in the user's project and data."""
    began: dict[str, str] = field(default_factory=dict)
    """The same, with what an earlier job had made of them."""
    marks: dict[str, str] = field(default_factory=dict)
    data: list[str] = field(default_factory=list)
    """Where it has its own copies of data."""
    format: int = FORMAT

    def save(self, directory: str) -> None:
        write_json(f"{directory}/{RECORD}", asdict(self))

    def untouched(self, directory: str, path: str) -> bool:
        try:
            return self.marks.get(path) == mark(os.lstat(f"{directory}/{path}"))
        except OSError:
            return False


def record(directory: str, sent: list[Entry], resumed: list[Entry], data: list[str]) -> None:
    def versions(entries: list[Entry]) -> dict[str, str]:
        return {own.path: version(own.digest, own.executable, own.link) for own in entries if not own.is_directory}

    began = {path: own for path, own in {**versions(sent), **versions(resumed)}.items() if own != ABSENT}
    marks = {path: mark(os.lstat(f"{directory}/{path}")) for path in began}
    Origin(versions(sent), began, marks, data).save(directory)


def begin_anew(directory: str, versions: dict[str, str]) -> None:
    """For a restart. From here on, a file that is left at its version in `versions` gives way to another node's."""
    origin = read(directory) or Origin()
    origin.began = {path: own for path, own in {**origin.began, **versions}.items() if own != ABSENT}
    origin.marks = {path: own for path, own in origin.marks.items() if path not in versions}
    origin.marks.update({path: mark(os.lstat(f"{directory}/{path}")) for path in versions if path in origin.began})
    origin.save(directory)


def read(directory: str) -> Origin | None:
    stored = read_json(f"{directory}/{RECORD}")
    return Origin(stored["sent"], stored["began"], stored["marks"], stored["data"]) if stored else None


def drop_sent(directory: str, only_data: bool = False) -> list[str]:
    """Deletes what is still as the user sent it, and forgets it, so that this does not read as the job's doing."""
    if not (origin := read(directory)):
        return []
    places = tuple(f"{place}/" for place in origin.data) if only_data else ("",)
    same = [
        path for path, own in origin.sent.items() if origin.began.get(path) == own and f"{path}/".startswith(places)
    ]
    if dropped := [path for path in same if origin.untouched(directory, path)]:
        for path in dropped:
            del origin.sent[path], origin.began[path], origin.marks[path]
        origin.save(directory)
    for path in dropped:
        os.unlink(f"{directory}/{path}")
    return dropped
