"""A unit of the user's own that starts a job's supervisor again after a reboot. It goes when the job ends."""

from __future__ import annotations

import os
import socket
import sys
from typing import Any

from ..system import read, run, tolerating, write

_UNIT = """\
[Unit]
Description=allready: rejoin a job after a reboot
# A shared home shows this file to every node.
ConditionHost={host}

[Service]
ExecStart={command}
ExecStopPost=-{clean_up}
{properties}
"""


def install(unit: str, directory: str, properties: list[str]) -> str:
    """Returns the unit's file. systemd reads it at the next boot, so nothing is reloaded."""
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    path = f"{home}/systemd/user/{unit}-rejoin.service"
    os.makedirs(os.path.dirname(_link(path)), exist_ok=True)

    def command(verb: str) -> str:
        return " ".join(map(_quoted, (sys.executable, "-I", "-S", f"{directory}/node.pyz", verb, directory)))

    words = {"command": command("supervise"), "clean_up": command("sweep"), "properties": "\n".join(properties)}
    write(path, _UNIT.format(host=socket.gethostname(), **words).encode(), 0o644)
    os.symlink(path, _link(path))
    return path


def remove(path: str | None) -> None:
    for file in (_link(path), path) if path else ():
        with tolerating(OSError):
            os.unlink(file)


def is_pending(status: dict[str, Any]) -> bool:
    """For a supervisor that is gone without an ending: whether systemd is still tidying up, or will start it again."""
    rejoining = os.path.basename(status.get("revival") or "")
    same_boot = status["process"].split()[0] == read("/proc/sys/kernel/random/boot_id")
    if rejoining and same_boot and machine_is_going_down():
        return True
    units = list(filter(None, (rejoining, status.get("unit") if same_boot else None)))
    return bool(units and {"active", "activating", "deactivating"} & set(_ask("--user", "is-active", *units).split()))


def machine_is_going_down() -> bool:
    return "stopping" in (_ask("is-system-running"), _ask("--user", "is-system-running"))


def _ask(*words: str) -> str:
    return run("systemctl", *words, env={"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"}, seconds=5).out.strip()


def _link(path: str) -> str:
    return f"{os.path.dirname(path)}/default.target.wants/{os.path.basename(path)}"


def _quoted(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$")):
        word = word.replace(special, escaped)
    return f'"{word}"'
