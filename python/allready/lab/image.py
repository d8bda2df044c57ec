"""The stock Debian system that every lab node starts from, built once."""

import fcntl
import hashlib
import shutil
from pathlib import Path

from allready.lab.host import DEBIAN_KEYRING, run, say
from allready.lab.layout import CACHE, USER

SUITES = {12: "bookworm", 13: "trixie"}
# As on Ubuntu, which Debian 13 stands in for.
_NETPLAN = "netplan.io udev"
_PACKAGES = (
    "systemd systemd-sysv dbus libpam-systemd openssh-server python3 sudo iproute2 iputils-ping procps "
    "ethtool ufw nftables"
)
_CUSTOMISE = f"""
useradd --create-home --shell /bin/bash --uid 1000 {USER}
echo '{USER} ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/{USER}
sed -i 's/^ENABLED=no/ENABLED=yes/' /etc/ufw/ufw.conf
systemctl enable ufw.service
systemctl mask apt-daily.timer apt-daily-upgrade.timer console-getty.service
rm -f /etc/ssh/ssh_host_* /etc/apt/sources.list
: > /etc/machine-id
: > /etc/resolv.conf
"""


def mirror() -> str:
    """This machine's own Debian mirror, if it has one."""
    listed = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    return next(iter(listed.split()), "http://deb.debian.org/debian")


def _packages(debian: int) -> str:
    return f"{_PACKAGES} {_NETPLAN}" if debian >= 13 else _PACKAGES


def location(debian: int) -> Path:
    recipe = hashlib.sha256(f"{SUITES[debian]} {_packages(debian)} {_CUSTOMISE}".encode()).hexdigest()[:12]
    return CACHE / f"image-{recipe}"


def ensure(debian: int) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not location(debian).is_dir():
            _build(debian)


def _build(debian: int) -> None:
    say(f"Building the lab's Debian {debian} image in {CACHE} (about a minute, once) ...")
    partial = CACHE / "partial"
    shutil.rmtree(partial, ignore_errors=True)
    # In namespaces of its own, a killed build takes its mounts and processes with it.
    isolated = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    options = ["--variant=minbase", f"--include={_packages(debian)}", f"--keyring={DEBIAN_KEYRING}"]
    run(*isolated, "mmdebstrap", *options, SUITES[debian], partial, mirror())
    run("chroot", partial, "sh", "-e", stdin=_CUSTOMISE)
    partial.rename(location(debian))
