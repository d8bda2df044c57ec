"""What a job wrote, for `fetch`. Nothing is packed or copied on the node, whose disk may be nearly full."""

from __future__ import annotations

import base64
import contextlib
import itertools
import os
import re
import stat
import time
from dataclasses import dataclass, field, replace

from ..environment import sha256
from ..system import entries, read_json
from . import records, store

_NOT_OUTPUT = re.compile(
    r"\..*|.*\.log|work|running|stopping|node\.pyz|__pycache__|(rank|allreduce|pairs|rpc_pairs|burn_in)\.py|"
    r"(job|status|stop|sent|watch|rank-\d+|result-\d+)\.json"
)


@dataclass
class Output:
    path: str
    """From the job's directory."""
    size: int
    modified: int
    """In nanoseconds."""
    executable: bool = False
    link: str | None = None
    digest: str = ""


@dataclass
class Outputs:
    nodes: list[str] | None
    directory: str
    logs: list[Output] = field(default_factory=list)
    files: list[Output] = field(default_factory=list)
    """All that the job made or changed."""
    missed: list[str] = field(default_factory=list)
    """What cannot be copied, each with the reason."""
    name: str = ""
    address: str = ""
    """These two are the job's own for this node."""
    running: bool = False
    read_on: str | None = None
    """Another node, where the job's own is down and they share a home."""
    ahead: int = 0
    """By how many nanoseconds this node's clock leads the controller's."""


def listing(job: str, node: str, digests: bool, now: int) -> Outputs:
    """`now` is by the controller's clock. A small difference may be only the time that the request took."""
    return _listing(store.locate(job, node), node, digests, time.time_ns() - now)


def left_behind(job: str, absent: list[str], node: str) -> list[Outputs]:
    """The parts of the nodes in `absent` that this one can read, as in a shared home."""
    found = [_listing(records.directory(job, other), other, True, 0) for other in absent]
    return [replace(own, read_on=node, running=False) for own in found if own.nodes]


def _listing(directory: str, node: str, digests: bool, ahead: int) -> Outputs:
    own = read_json(f"{directory}/job.json")
    found = Outputs(own.get("nodes"), directory, name=own.get("node", node), running=store.running(directory))
    found.ahead = ahead if abs(ahead) > 15 * 10**9 else 0
    found.address = "".join(word.partition("=")[2] for word in own.get("torchrun", []) if "--local-addr=" in word)
    logs = (_describe(directory, name, found.missed) for name in entries(directory) if name.endswith(".log"))
    found.logs = [log for log in logs if log and log.size]
    sent, work = read_json(f"{directory}/sent.json"), f"{directory}/work"

    def unreadable(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            found.missed.append(f"{os.path.relpath(error.filename, work)} ({error.strerror})")

    # In a container the job's directory is also its home.
    beside = [name for name in entries(directory) if not _NOT_OUTPUT.fullmatch(name)]
    trees = [
        name for name in beside if os.path.isdir(f"{directory}/{name}") and not os.path.islink(f"{directory}/{name}")
    ]
    found.files += filter(None, (_describe(directory, name, found.missed) for name in beside if name not in trees))
    walks = (os.walk(f"{directory}/{tree}", onerror=unreadable) for tree in ("work", *trees))
    for parent, directories, names in itertools.chain.from_iterable(walks):
        directories[:] = [name for name in directories if name != "__pycache__"]
        for name in names + [name for name in directories if os.path.islink(f"{parent}/{name}")]:
            output = _describe(directory, os.path.relpath(f"{parent}/{name}", directory), found.missed)
            if output and sent.get(output.path.removeprefix("work/")) != output.modified:
                found.files.append(output)
    for output in (output for output in found.files if digests and output.link is None):
        output.digest = sha256(f"{directory}/{output.path}") or ""
        found.missed += [] if output.digest else [f"{output.path.removeprefix('work/')} (it cannot be read)"]
    found.files = [output for output in found.files if output.digest or output.link or not digests]
    return found


def contents(directory: str, paths: list[str]) -> list[str | None]:
    """Small files in base64; None for one that has gone, or cannot be read."""
    found: list[str | None] = []
    for path in paths:
        try:
            with open(f"{directory}/{path}", "rb") as file:
                found.append(base64.b64encode(file.read()).decode())
        except OSError:
            found.append(None)
    return found


def alias(directory: str, path: str) -> str:
    """A link with a plain name, for a file whose own name sftp would misread."""
    link = f"{directory}/.fetch"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(link)
    os.symlink(path, link)
    return link


def _describe(directory: str, path: str, missed: list[str]) -> Output | None:
    full = f"{directory}/{path}"
    try:
        facts = os.lstat(full)
        link = os.readlink(full) if stat.S_ISLNK(facts.st_mode) else None
    except FileNotFoundError:  # a running job may be renaming it
        return None
    if link and os.path.isabs(link) and os.path.realpath(link).startswith(os.path.realpath(f"{directory}/work") + "/"):
        link = os.path.relpath(os.path.realpath(link), os.path.realpath(os.path.dirname(full)))
    if not link and not stat.S_ISREG(facts.st_mode):
        missed.append(f"{path.removeprefix('work/')} (a socket, pipe or device)")
        return None
    return Output(path, facts.st_size, facts.st_mtime_ns, bool(facts.st_mode & stat.S_IXUSR), link)
