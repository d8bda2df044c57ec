"""allready's marked block in a file that is otherwise someone else's."""

from __future__ import annotations

BEGIN, END = "# BEGIN allready", "# END allready"


def split(text: str) -> tuple[list[str], list[str]]:
    """The lines outside the block, and those in it. Where a marker is missing, all lines count as outside."""
    outside: list[str] = []
    inside: list[str] = []
    start = None
    for line in text.removesuffix("\n").split("\n") if text else []:
        if line.strip().startswith(BEGIN):
            start = len(outside)
        elif line.strip() != END:
            outside.append(line)
        elif start is not None:
            inside += outside[start:]
            del outside[start:]
            start = None
    return outside, inside


def join(outside: list[str], inside: list[str], remark: str = "") -> str:
    """The block comes last, and is left out if it would be empty."""
    return "".join(f"{line}\n" for line in outside + ([BEGIN + remark, *inside, END] if inside else []))
