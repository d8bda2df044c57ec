"""The PCIe links between a device and its processor."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from .system import read

_ADDRESS = re.compile(r"[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.\d")


@dataclass
class Lanes:
    at: str
    """The lower end of the link: the device itself, or a switch above it."""
    now: int
    most: int
    """What both ends can do."""


def lanes(bus: str, root: str = "") -> Lanes | None:
    """Of the link that has lost the most. Speeds are not read: an idle link slows down by design."""
    path, found = os.path.realpath(f"{root}/sys/bus/pci/devices/{bus}"), []
    # The steps in between are inside a switch, and their figures mean nothing.
    while _ADDRESS.fullmatch(os.path.basename(path)):
        above = os.path.dirname(path)
        now, own = _width(f"{path}/current_link_width"), _width(f"{path}/max_link_width")
        if now and own:
            found.append(Lanes(os.path.basename(path), now, min(own, _width(f"{above}/max_link_width") or own)))
        path = os.path.dirname(above)
    # A switch's uplink may be narrower than its chip by design. That is a fault only if it holds the device back.
    limiting = [link for link in found if link.at == bus or link.now < found[0].now]
    return min(limiting, key=lambda link: link.now / link.most, default=None)


def _width(path: str) -> int:
    text = read(path)
    return int(text) if text in ("1", "2", "4", "8", "12", "16", "32") else 0
