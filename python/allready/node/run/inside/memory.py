"""The kernel's count of the processes that it has killed for want of memory, in our unit, step or container."""

from __future__ import annotations

import re


def kills() -> int | None:
    """None where the cgroup keeps no such count, as with cgroup v1."""
    try:
        with open("/proc/self/cgroup") as file:
            group = file.read().rpartition("0::")[2].partition("\n")[0]
        with open(f"/sys/fs/cgroup{group}/memory.events") as file:
            count = re.search(r"(?m)^oom_kill (\d+)", file.read())
    except OSError:
        return None
    return int(count[1]) if count else None
