"""Makes systemd-networkd let go of a port, or take it back.

The only way is a reload, which also puts into force whatever anyone else has written and not yet loaded. That can take
the addresses off other ports, so it is done only where it is needed and no such file is in sight.
"""

from __future__ import annotations

import glob
import os
import time

from ...system import must, run

FILE = "/etc/systemd/network/00-allready-cables.network"
_UNIT = "systemd-networkd"


def manages(port: str) -> bool:
    if not _is_running():
        return False
    words = run("networkctl", "list", "--no-legend", "--no-pager", "--", port).out.split()
    return bool(words) and words[-1] != "unmanaged"


def reload_if_safe() -> None:
    if _is_running() and not _edited_since_start():
        must("networkctl", "reload")


def _is_running() -> bool:
    return not run("systemctl", "is-active", "--quiet", _UNIT).status


def _edited_since_start() -> bool:
    """It keeps no record of its reloads. Of netplan's files the sources count: any reload of systemd renders them."""
    microseconds = run("systemctl", "show", "--value", "-p", "ExecMainStartTimestampMonotonic", _UNIT).out.strip()
    started = time.time() - time.monotonic() + int(microseconds or 0) / 1e6
    files = glob.glob("/etc/systemd/network/*.net*") + glob.glob("/etc/systemd/network/*.net*.d/*.conf")
    files += glob.glob("/etc/netplan/*.yaml")
    endings = (".network", ".netdev", ".conf", ".yaml")
    read_by_it = [path for path in files if path.endswith(endings) and os.path.exists(path)]
    return any(os.path.getmtime(path) > started for path in read_by_it if path != FILE)
