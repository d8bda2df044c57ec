"""The PCIe links between a device and its processor."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..system import read

_ADDRESS = re.compile(r"[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.\d")


@dataclass
class Lanes:
    at: str
    """The lower end of the link: the device itself, or a switch above it."""
    now: int
    most: int
    """What both ends can do."""


@dataclass
class Slot:
    path: list[str]
    """From the processor's root to the device."""
    mbit: int | None
    """What the slowest link on it can carry one way."""


def slot(bus: str, root: str = "") -> Slot:
    path, rates = os.path.realpath(f"{root}/sys/bus/pci/devices/{bus}"), []
    steps = [step for step in path.split("/") if _ADDRESS.fullmatch(step) or re.fullmatch(r"pci\w+:\w\w", step)]
    for lower in _lower_ends(path):
        ends = (lower, os.path.dirname(lower))
        width = min(filter(None, (_width(f"{end}/max_link_width") for end in ends)), default=0)
        speed = min(filter(None, (_gigatransfers(f"{end}/max_link_speed") for end in ends)), default=0)
        # Before PCIe 3, a fifth of the bits go to the encoding.
        rates.append(int(1000 * width * speed * (0.8 if speed < 8 else 128 / 130)))
    return Slot(steps, min(filter(None, rates), default=None))


def _lower_ends(path: str) -> Iterator[str]:
    """Of each link from a device upwards. The steps in between are inside a switch, and their figures mean nothing."""
    while _ADDRESS.fullmatch(os.path.basename(path)):
        yield path
        path = os.path.dirname(os.path.dirname(path))


def lanes(bus: str, root: str = "") -> Lanes | None:
    """Of the link that has lost the most. Speeds are not read: an idle link slows down by design."""
    found = []
    for path in _lower_ends(os.path.realpath(f"{root}/sys/bus/pci/devices/{bus}")):
        now, own = _width(f"{path}/current_link_width"), _width(f"{path}/max_link_width")
        if now and own:
            above = _width(f"{os.path.dirname(path)}/max_link_width")
            found.append(Lanes(os.path.basename(path), now, min(own, above or own)))
    # A switch's uplink may be narrower than its chip by design. That is a fault only if it holds the device back.
    limiting = [link for link in found if link.at == bus or link.now < found[0].now]
    return min(limiting, key=lambda link: link.now / link.most, default=None)


def _width(path: str) -> int:
    text = read(path)
    return int(text) if text in ("1", "2", "4", "8", "12", "16", "32") else 0


def _gigatransfers(path: str) -> float:
    found = re.match(r"(\d+(\.\d+)?) GT/s", read(path))
    return float(found[1]) if found else 0
