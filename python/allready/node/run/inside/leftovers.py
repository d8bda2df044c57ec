"""What a node's command has left running: a launcher, the project's own program, or something else."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Iterator

from . import shape


def _descendants(pid: int) -> Iterator[int]:
    for listing in glob.glob(f"/proc/{pid}/task/*/children"):
        children = []
        with contextlib.suppress(OSError), open(listing) as file:  # it may have just ended
            children = [int(child) for child in file.read().split()]
        for child in children:
            yield child
            yield from _descendants(child)


def have_ranks() -> bool:
    """Or a launcher that is about to start some."""
    return any(shape.is_launcher(pid) or shape.attends(pid) == "theirs" for pid in _descendants(os.getpid()))


def own_program() -> str:
    """A script or module of the project's that a Python among them runs."""
    for pid in _descendants(os.getpid()):
        with contextlib.suppress(OSError):
            program, place = shape.program_in(shape.arguments_of(pid)), os.readlink(f"/proc/{pid}/cwd")
            is_python = os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("python")
            if is_python and program and _is_the_projects(program, place):
                return program.name
    return ""


def _is_the_projects(program: shape.Program, place: str) -> bool:
    if program.is_module:
        top = os.path.join(place, program.name.partition(".")[0])
        return os.path.isdir(top) or os.path.isfile(f"{top}.py")
    return program.name.endswith(".py")
