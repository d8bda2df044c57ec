"""Who computes on the GPUs. An idle desktop holds compute contexts too, and does not count."""

from __future__ import annotations

import os
import pwd
import re

from ...system import entries, read
from . import smi

# Desktop programs have been seen with up to 504 MiB.
_DESKTOP_MIB = 640
_DESKTOP_PROGRAMS = re.compile(
    r"gnome-.*|xdg-desktop-portal.*|nautilus|ptyxis|kgx|loupe|papers|snapd-desktop-integration|Xorg|Xwayland"
    r"|kwin_.*|plasmashell|cosmic-.*|nxnode(\.bin)?|firefox(-bin)?|chrome|chromium|code"
)
# A simulator or a renderer draws as well as computes.
_INTERPRETERS = re.compile(r"python.*|pt_.*|julia|MATLAB|blender")


def computing() -> list[smi.Process]:
    others = [p for p in smi.processes() if not (_is_small(p) and _DESKTOP_PROGRAMS.fullmatch(_name(p.program)))]
    doubtful = [p for p in others if _is_small(p) and not _INTERPRETERS.fullmatch(_name(p.program))]
    drawing = smi.drawing() if doubtful else set()
    found = [process for process in others if not (process in doubtful and process.pid in drawing)]
    for process in found:
        process.user = _owner(process.pid)
    return found


def holders(root: str = "") -> list[int]:
    """The same without nvidia-smi, which fails once its libraries are replaced."""
    return [
        int(pid)
        for pid in entries(f"{root}/proc")
        if pid.isdigit()
        and "/dev/nvidia-uvm" in read(f"{root}/proc/{pid}/maps")
        and not _DESKTOP_PROGRAMS.fullmatch(_name(read(f"{root}/proc/{pid}/cmdline")))
    ]


def _is_small(process: smi.Process) -> bool:
    return (process.used_mib or 0) <= _DESKTOP_MIB


def _name(command: str) -> str:
    """A browser rewrites its name to hold its options."""
    return os.path.basename(re.split(r"\0| -", command)[0])


def _owner(pid: int) -> str:
    try:
        return pwd.getpwuid(os.stat(f"/proc/{pid}").st_uid).pw_name
    except (OSError, KeyError):
        return ""
