"""The drop-in files that allready owns on a node, and which of them need writing."""

import base64
import hashlib
import json
from dataclasses import dataclass

from allready.model.codec import plain
from allready.node import boot, environment, hosts, limits
from allready.node.firewall.policy import Policy
from allready.node.survey import File, Setup
from allready.transfer import archive

HEADER = "# Written by allready. Edits are undone at the next provision.\n"
OPEN_FILES = 1 << 20
BACKLOG = 4096
_PROGRAM = f"{environment.ROOT}/node.pyz"
_FIREWALL_UNITS = "nftables.service netfilter-persistent.service iptables.service ip6tables.service"
_BOOT_UNIT = f"""\
[Unit]
Description=allready: restore the cluster's hosts entries and firewall rules
After={_FIREWALL_UNITS} ufw.service firewalld.service cloud-init.service cloud-init-network.service
PartOf={_FIREWALL_UNITS}
ReloadPropagatedFrom={_FIREWALL_UNITS}

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={{python}} -I {_PROGRAM} restore
ExecReload={{python}} -I {_PROGRAM} restore

[Install]
WantedBy=multi-user.target {_FIREWALL_UNITS}
"""
_BOOT_UNIT_LINK = "/etc/systemd/system/multi-user.target.wants/allready-network.service"


@dataclass(frozen=True)
class Write:
    path: str
    content: str
    base64: bool = False


def outdated(wanted: dict[str, str | bytes], setup: Setup) -> list[Write]:
    writes = []
    for path, content in wanted.items():
        data = content.encode() if isinstance(content, str) else content
        if setup.files.get(path) != File(hashlib.sha256(data).hexdigest(), 0o644, 0):
            text = content if isinstance(content, str) else base64.b64encode(content).decode()
            writes.append(Write(path, text, isinstance(content, bytes)))
    return writes


def for_boot(python: str, entries: list[hosts.Entry], firewall: Policy) -> dict[str, str | bytes]:
    stored = {"format": 1, "hosts": plain(entries), "firewall": plain(firewall)}
    return {
        boot.NETWORK_FILE: json.dumps(stored) + "\n",
        _PROGRAM: archive.build(),
        "/etc/systemd/system/allready-network.service": HEADER + _BOOT_UNIT.format(python=python),
    }


def linger(user: str) -> Write:
    """Lets jobs outlive a login. A minimal system has no logind for loginctl to ask; the file is all there is to it."""
    return Write(f"/var/lib/systemd/linger/{user}", "made by allready\n")


def boot_unit_enabled(setup: Setup) -> bool:
    return _BOOT_UNIT_LINK in setup.files


def open_files(setup: Setup) -> int:
    return min(OPEN_FILES, setup.ceilings.open_files)


def for_limits(setup: Setup) -> dict[str, str | bytes]:
    memlock, files = setup.ceilings.memlock, open_files(setup)
    unlimited = memlock == limits.UNLIMITED
    # `*` does not cover root. The soft open-file limit stays where select() still works; jobs raise their own.
    logins = "".join(
        f"{who} - memlock {'unlimited' if unlimited else memlock // 1024}\n{who} hard nofile {files}\n"
        for who in ("*", "root")
    )
    services = f"[Service]\nLimitMEMLOCK={'infinity' if unlimited else memlock}\nLimitNOFILE=1024:{files}\n"
    wanted: dict[str, str | bytes] = {
        "/etc/security/limits.d/90-allready.conf": HEADER + logins,
        "/etc/systemd/system/user@.service.d/90-allready.conf": HEADER + services,
        # Otherwise logind deletes a job's shared memory when its owner logs out.
        "/etc/systemd/logind.conf.d/90-allready.conf": HEADER + "[Login]\nRemoveIPC=no\n",
    }
    # Never lower what the administrator has raised.
    if setup.ceilings.backlog <= BACKLOG:
        wanted["/etc/sysctl.d/60-allready.conf"] = f"{HEADER}net.core.somaxconn = {BACKLOG}\n"
    return wanted


def for_driver(nvlink5: bool) -> dict[str, str | bytes]:
    # Ubuntu starts the daemon with persistence mode off, and stops it when idle.
    persistence = (
        "[Unit]\nStopWhenUnneeded=false\n[Service]\nExecStartPost=-/usr/bin/nvidia-smi --persistence-mode=1\n"
        "[Install]\nWantedBy=multi-user.target\n"
    )
    return {
        # The fabric manager reaches NVLink 5 switches through this module.
        **({"/etc/modules-load.d/allready.conf": f"{HEADER}ib_umad\n"} if nvlink5 else {}),
        "/etc/modprobe.d/allready-nouveau.conf": HEADER + "blacklist nouveau\noptions nouveau modeset=0\n",
        "/etc/systemd/system/nvidia-persistenced.service.d/90-allready.conf": HEADER + persistence,
    }
