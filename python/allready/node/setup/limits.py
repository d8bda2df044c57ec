"""Resource limits: the most that this node can give, and giving it to what already runs."""

from __future__ import annotations

import contextlib
import os
import re
import resource
from dataclasses import dataclass

from ..system import entries, read

UNLIMITED = resource.RLIM_INFINITY
_CAP_SYS_RESOURCE = 1 << 24


@dataclass
class Ceilings:
    memlock: int = UNLIMITED
    open_files: int = 1 << 20
    backlog: int = 4096
    """net.core.somaxconn as it is now."""


def ceilings() -> Ceilings:
    """In a container, root cannot raise a hard limit; PAM then refuses the logins that ask for more."""
    backlog = int(read("/proc/sys/net/core/somaxconn") or 0)
    capabilities = re.search(r"^CapBnd:\s*(\w+)", read("/proc/self/status"), re.MULTILINE)
    whole_machine = read("/proc/self/uid_map").split() in ([], ["0", "0", "4294967295"])
    if whole_machine and capabilities and int(capabilities[1], 16) & _CAP_SYS_RESOURCE:
        return Ceilings(UNLIMITED, int(read("/proc/sys/fs/nr_open")), backlog)
    hard = dict(re.findall(r"^Max (locked memory|open files)\s+\S+\s+(\d+)", read("/proc/1/limits"), re.MULTILINE))
    return Ceilings(int(hard.get("locked memory", UNLIMITED)), int(hard.get("open files", 1024)), backlog)


def use_all() -> None:
    """Raise this process's soft limits to its hard ones."""
    for kind in (resource.RLIMIT_MEMLOCK, resource.RLIMIT_NOFILE):
        hard = resource.getrlimit(kind)[1]
        # Some programs close every possible descriptor, which takes minutes at a billion.
        soft = min(hard, 1 << 20) if kind == resource.RLIMIT_NOFILE else hard
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(kind, (soft, hard))


def raise_running(memlock: int, open_files: int, backlog: int, dry: bool) -> list[str]:
    """A drop-in reaches a user's systemd only when that restarts, which would end the user's services."""
    raised = []
    for pid in map(int, filter(str.isdigit, entries("/proc"))):
        if not re.search(r"/user@\d+\.service/init\.scope$", read(f"/proc/{pid}/cgroup"), re.MULTILINE):
            continue
        for kind, wanted in ((resource.RLIMIT_MEMLOCK, memlock), (resource.RLIMIT_NOFILE, open_files)):
            with contextlib.suppress(OSError):
                soft, hard = resource.prlimit(pid, kind)
                if hard != UNLIMITED and (wanted == UNLIMITED or wanted > hard):
                    resource.prlimit(pid, kind, (soft, hard if dry else wanted))
                    raised.append(f"process {pid}")
    if 0 < (current := ceilings().backlog) < backlog:
        with contextlib.suppress(OSError), open("/proc/sys/net/core/somaxconn", "w") as setting:
            setting.write(str(current if dry else backlog))
            raised.append("net.core.somaxconn")
    return raised


def containers_running() -> bool:
    scopes = entries("/sys/fs/cgroup/system.slice") + entries("/sys/fs/cgroup/machine.slice")
    return any(name.startswith(("docker-", "libpod-")) for name in scopes) or os.path.isdir(
        "/sys/fs/cgroup/kubepods.slice"
    )
