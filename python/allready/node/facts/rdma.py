"""InfiniBand and RoCE ports."""

from __future__ import annotations

import glob
import os
from dataclasses import dataclass

from ..system import entries, read

NVLINK_NICS_FILE = "/etc/allready/nvlink-nics"


@dataclass
class Port:
    device: str
    number: int
    active: bool
    ethernet: bool
    """RoCE, as opposed to InfiniBand."""
    speed: int | None = None
    """Mbit/s."""
    gid_index: int | None = None
    """For RoCE: the v2 entry that routers can carry."""
    nic: str | None = None
    """For RoCE: the network interface."""
    bus: str | None = None
    board: str = ""

    @property
    def name(self) -> str:
        return f"{self.device}:{self.number}"


def ports(root: str = "") -> list[Port]:
    found, management = [], nvlink_nics(root)
    for base in sorted(glob.glob(f"{root}/sys/class/infiniband/*/ports/*")):
        device, _, number = base.split("/")[-3:]
        if device in management:
            continue
        rate = read(f"{base}/rate").partition(" ")[0]
        port = Port(
            device, int(number), read(f"{base}/state").endswith("ACTIVE"), read(f"{base}/link_layer") == "Ethernet"
        )
        port.speed = int(float(rate) * 1000) if rate.replace(".", "").isdigit() else None
        if port.ethernet and port.active:
            gids = {int(index): read(f"{base}/gids/{index}") for index in entries(f"{base}/gids")}
            routable = [index for index, gid in sorted(gids.items()) if gid.strip("0:") and not gid.startswith("fe80")]
            routable.sort(key=lambda index: ":ffff:" not in gids[index])  # IPv4 first, as NCCL chooses
            port.gid_index = next((i for i in routable if read(f"{base}/gid_attrs/types/{i}") == "RoCE v2"), None)
            port.nic = read(f"{base}/gid_attrs/ndevs/{port.gid_index or 0}") or None
        card = os.path.dirname(os.path.dirname(base))
        port.nic = port.nic or next(
            iter(entries(f"{card}/device/net")[port.number - 1 :]), read(f"{card}/parent") or None
        )
        port.bus = os.path.basename(os.path.realpath(f"{card}/device")) if os.path.islink(f"{card}/device") else None
        port.board = read(f"{card}/board_id")
        found.append(port)
    return found


def nvlink_nics(root: str = "") -> list[str]:
    """NICs that manage NVLink 5 switches, and lead to no other node. Only root can tell, so it leaves a note."""
    base = f"{root}/sys/class/infiniband"
    noted = [] if os.geteuid() == 0 else read(root + NVLINK_NICS_FILE).split()
    return [name for name in entries(base) if name in noted or "SW_MNG" in read(f"{base}/{name}/device/vpd")]


def has_verbs() -> bool:
    """NCCL loads libibverbs and a provider for the card at run time, and falls back to sockets without them."""
    return bool(glob.glob("/usr/lib*/libibverbs/*.so") + glob.glob("/usr/lib/*/libibverbs/*.so"))
