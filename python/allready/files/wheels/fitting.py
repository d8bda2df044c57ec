"""Resolving so that torch's companions go with it. Their wheels do not tell the resolver all that this takes."""

from collections.abc import Callable, Sequence

from allready.files.wheels import tools
from allready.stack.companions import NAMES, Torch


def resolve(within: Callable[[list[str]], list[str]], torch: Torch, names: Sequence[str] = NAMES) -> list[str]:
    """`within` gives the pins for some further constraints, or raises NoSolution."""
    limits, rejected = [f"{name}{torch.releases(name)}" for name in names], list[str]()
    while True:
        try:
            pins = within([*limits, *(pin.replace("==", "!=") for pin in rejected)])
        except tools.NoSolution as reason:
            hint = f" These are built for another CUDA than torch's: {', '.join(rejected)}." if rejected else ""
            raise tools.NoSolution(f"{reason}{hint}") from None
        if not (wrong := misfits(pins, torch, names)):
            return pins
        rejected += wrong


def misfits(pins: list[str], torch: Torch, names: Sequence[str] = NAMES) -> list[str]:
    versions = dict(pin.split("==", 1) for pin in pins if "==" in pin)
    return [f"{name}=={versions[name]}" for name in names if name in versions and not torch.takes(name, versions[name])]
