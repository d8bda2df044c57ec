"""What a node's command has left running: a launcher, the project's own program, or something else."""

from __future__ import annotations

import contextlib
import glob
import os
import time
from collections.abc import Iterator

from . import shape


def _children(pid: int) -> Iterator[int]:
    for listing in glob.glob(f"/proc/{pid}/task/*/children"):
        children = []
        with contextlib.suppress(OSError), open(listing) as file:  # it may have just ended
            children = [int(child) for child in file.read().split()]
        yield from children


def _descendants(pid: int) -> Iterator[int]:
    for child in _children(pid):
        yield child
        yield from _descendants(child)


def have_ranks() -> bool:
    """Or a launcher that is about to start some."""
    return any(shape.is_launcher(pid) or shape.attends(pid) == "theirs" for pid in _descendants(os.getpid()))


def work(top: str, began_after: float) -> dict[int, str]:
    """The programs among them that look like the job's own work, by the child of ours under which each runs.

    Those are launchers, Pythons with a script under `top`, and Pythons that were the last thing that the command began.
    """
    found = {}
    for child in _children(os.getpid()):
        for pid in (child, *_descendants(child)):
            with contextlib.suppress(OSError):
                program, place = shape.program_in(shape.arguments_of(pid)), os.readlink(f"/proc/{pid}/cwd")
                is_python = os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("python")
                if (
                    is_python
                    and program
                    and (shape.is_launcher(pid) or _lies_under(top, program, place) or _began(pid) > began_after)
                ):
                    found[child] = os.path.basename(program.name)
    return found


def now() -> float:
    """By the clock that has the processes' beginnings."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _began(pid: int) -> float:
    with open(f"/proc/{pid}/stat") as file:
        return int(file.read().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")


def _lies_under(top: str, program: shape.Program, place: str) -> bool:
    stem = program.name.replace(".", "/")
    names = (f"{stem}.py", f"{stem}/__main__.py") if program.is_module else (program.name,)
    paths = [os.path.realpath(os.path.join(place, name)) for name in names]
    return any(
        os.path.isfile(own) and own.startswith(f"{os.path.realpath(top)}/") and "-packages/" not in own for own in paths
    )
