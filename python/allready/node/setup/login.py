"""What lets members work from this node: allready itself, and a key each for reaching the other nodes."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import tempfile
from dataclasses import dataclass, field

from ..facts import environment
from ..system import entries, must, read, which

ROOT = f"{environment.ROOT}/controller"
COMMAND = "/usr/local/bin/allready"
KEYS = "/etc/allready/keys"
SSH_CONFIG = "/etc/ssh/ssh_config.d/90-allready.conf"
INVENTORY, KNOWN_HOSTS = "/etc/allready/inventory.yml", "/etc/allready/known_hosts"
_TARGET = f"{ROOT}/env/bin/allready"


@dataclass
class Login:
    host_keys: list[str] = field(default_factory=list)
    member_keys: dict[str, str] = field(default_factory=dict)
    """The public halves, by member."""
    controller: str | None = None
    """The id of the installed one."""
    present: bool = False
    """Anything of the above is here."""
    command_is_foreign: bool = False
    has_client: bool = True
    """An ssh that reads ssh_config.d."""


def survey() -> Login:
    hosts = [" ".join(read(path).split()[:2]) for path in sorted(glob.glob("/etc/ssh/ssh_host_*_key.pub"))]
    members = {name[:-4]: read(f"{KEYS}/{name}") for name in entries(KEYS) if name.endswith(".pub")}
    foreign = os.path.lexists(COMMAND) and not _is_linked()
    return Login(
        host_keys=[key for key in hosts if re.fullmatch(r"[\w@.-]+ [\w+/=]+", key)],
        member_keys={name: key for name, key in members.items() if os.path.exists(f"{KEYS}/{name}")},
        controller=environment.inspect(f"{ROOT}/env", verify=True).id if foreign or _is_linked() else None,
        present=any(map(os.path.exists, (ROOT, KEYS, SSH_CONFIG))),
        command_is_foreign=foreign,
        has_client=bool(which("ssh") and re.search(r"(?im)^\s*Include\s.*ssh_config\.d", read("/etc/ssh/ssh_config"))),
    )


def keep_keys(uids: dict[str, int]) -> None:
    """Only these members keep one. It lies on the local disk, where no file server sees it, and never leaves."""
    os.umask(0o022)
    os.makedirs(KEYS, exist_ok=True)
    for name in (name for name in entries(KEYS) if name.removesuffix(".pub") not in uids):
        with contextlib.suppress(IsADirectoryError):
            os.unlink(f"{KEYS}/{name}")
    for name, uid in uids.items():
        if not (os.path.exists(f"{KEYS}/{name}") and os.path.exists(f"{KEYS}/{name}.pub")):
            with tempfile.TemporaryDirectory(dir=KEYS, prefix=".") as work:
                must("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", f"{work}/key")
                os.chown(f"{work}/key", uid, uid)
                os.replace(f"{work}/key", f"{KEYS}/{name}")
                os.replace(f"{work}/key.pub", f"{KEYS}/{name}.pub")


def link() -> None:
    if not os.path.lexists(COMMAND):
        os.makedirs(os.path.dirname(COMMAND), exist_ok=True)
        os.symlink(_TARGET, COMMAND)


def remove() -> None:
    for path in (SSH_CONFIG, *([COMMAND] if _is_linked() else [])):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    for path in (ROOT, KEYS):
        shutil.rmtree(path, ignore_errors=True)


def _is_linked() -> bool:
    return os.path.islink(COMMAND) and os.readlink(COMMAND) == _TARGET
