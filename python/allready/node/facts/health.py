"""What only `check` needs to know about a node, read without root."""

from __future__ import annotations

import errno
import os
import re
from dataclasses import dataclass, field

from .. import local
from ..system import entries, read, run
from .gpu import condition
from .gpu.condition import Condition

_DHCP = (("udp", "68"), ("udp", "546"))
_FIRST_PERSON = 1000


@dataclass
class Health:
    holders: dict[str, str] = field(default_factory=dict)
    """Who listens on each of the ports asked about."""
    xids: list[str] | None = None
    """The kernel log's Xid lines; None where the log cannot be read."""
    home_error: str | None = None
    """The errno's name, where a file cannot be written in a home that is shared."""
    gpus: dict[str, Condition] = field(default_factory=dict)


def survey(listeners: dict[int, tuple[int, int]], gpus: bool) -> Health:
    holders = {str(port): _holder(*listeners[port]) for port in (29400, 29500) if port in listeners}
    return Health(holders, xids() if gpus else [], _home_error(), condition.read(links=True) if gpus else {})


def _home_error() -> str | None:
    error = local.write_error(os.path.expanduser("~")) if local.home_is_shared() else None
    return errno.errorcode.get(error.errno or 0, "EIO") if error else None


def _holder(uid: int, inode: int) -> str:
    user = local.user_name(uid)
    for pid in filter(str.isdigit, entries("/proc")):
        for descriptor in entries(f"/proc/{pid}/fd"):
            if os.path.realpath(f"/proc/{pid}/fd/{descriptor}").endswith(f"socket:[{inode}]"):
                return f"{read(f'/proc/{pid}/comm')} (pid {pid}, user {user})"
    return f"a process of user {user}"


def public_services() -> list[str]:
    """What listens beyond loopback, such as `tcp/8888 jupyter-lab (kim)`. A person can give a program any name."""
    found, wireguard = set(), run("wg", "show", "all", "listen-port").out.split()[1::2]
    for words in map(str.split, run("ss", "-Hlntupe").out.splitlines()):
        address, _, port = words[4].rpartition(":")
        words += ['("wireguard"'] if words[0] == "udp" and port in wireguard else []  # the kernel has no process
        if not address.startswith(("127.", "[::1]", "[::ffff:127.")) and (words[0], port) not in _DHCP:
            program = re.findall(r'\("([^"]+)"', " ".join(words[6:]))[:1]
            uids = [int(word[4:]) for word in words if re.fullmatch(r"uid:\d+", word)]
            person = [f"({local.user_name(uid)})" for uid in uids if uid >= _FIRST_PERSON][-1:]
            found.add(" ".join([f"{words[0]}/{port}", *program, *person]))
    return sorted(found)


def xids() -> list[str] | None:
    done = run("dmesg", seconds=10)
    if done.status:
        done = run("journalctl", "--dmesg", "--quiet", "--no-pager", seconds=10)
    return xid_lines(done.out) if done.out.strip() else None


def xid_lines(log: str) -> list[str]:
    return [line[:200] for line in re.findall(r"NVRM: Xid .*", log)[-50:]]
