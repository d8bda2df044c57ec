"""chrony, with one node as the others' source of time."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass, field

from .. import blocks
from ..system import must, read, read_json, run, which, write, write_json

# Written before chrony is installed, which shows that to be ours.
RECORD = "/etc/allready/clock.json"
_OTHERS = ("chronyd", "ntpd", "openntpd", "ntpd-rs", "ntp-daemon", "phc2sys")
_TIMESYNCD = "systemd-timesyncd"


@dataclass
class Clock:
    ours: bool = False
    lines: list[str] = field(default_factory=list)
    """Our block in chrony's configuration."""
    has_chrony: bool = False
    running: bool = False
    foreign: str = ""
    """A time service that someone else has set up."""


def survey() -> Clock:
    found = Clock(bool(read_json(RECORD)), blocks.split(read(_configuration()))[1], bool(which("chronyd")))
    found.running = not run("systemctl", "is-active", "--quiet", _unit()).status
    if not found.ours:
        settings = map(read, ["/etc/systemd/timesyncd.conf", *glob.glob("/etc/systemd/timesyncd.conf.d/*.conf")])
        # As it comes with the system, and with no server in reach, timesyncd is nobody's work.
        in_use = os.path.exists("/run/systemd/timesync/synchronized") or any(
            re.search(r"(?m)^NTP=\S", text) for text in settings
        )
        found.foreign = next(filter(which, _OTHERS), _TIMESYNCD if in_use else "")
    return found


def claim() -> None:
    os.makedirs(os.path.dirname(RECORD), exist_ok=True)
    write_json(RECORD, {"format": 1}, 0o644)


def bring_about(lines: list[str]) -> None:
    """With no lines, chrony goes back to the system's own servers."""
    outside, inside = blocks.split(read(_configuration()))
    if inside or lines:
        write(_configuration(), blocks.join(outside, lines).encode(), 0o644)
        must("systemctl", "enable", "--no-reload", _unit())
        must("systemctl", "restart" if lines else "try-restart", _unit())


def _unit() -> str:
    return "chrony" if os.path.isdir("/etc/chrony") else "chronyd"


def _configuration() -> str:
    return "/etc/chrony/chrony.conf" if os.path.isdir("/etc/chrony") else "/etc/chrony.conf"
