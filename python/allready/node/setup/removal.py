"""Takes everything of allready's off a node. Drivers, system packages and people's files stay."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil

from .. import blocks, local
from ..facts import engines, environment
from ..system import disable, entries, read, run, write
from . import accounts, bytecode, clock, hosts, login, owned, share
from .cables import ports
from .firewall import reconcile
from .firewall.policy import Policy
from .slurm import daemons, source

_NCCL = "/etc/nccl.conf"
_JOB_UNITS = f"allready-{'[0-9]' * 8}-{'[0-9]' * 6}-*.service"


def present() -> bool:
    files = any(map(os.path.lexists, (*owned.FILES, *owned.DIRECTORIES, ports.RECORD)))
    return bool(files or blocks.split(hosts.load())[1] or reconcile.changes(Policy()))


def remove() -> None:
    for uid in map(int, filter(str.isdigit, entries("/run/user"))):
        if os.path.exists(f"/run/user/{uid}/systemd/private"):
            _stop_jobs(uid)
    for account in accounts.survey({}).ours:
        # The keys stay: the home may be the one that the member has on all other nodes.
        accounts.apply(accounts.Account(account.name, account.uid, None, locked=True))
    daemons.leave()
    source.link("")
    share.bring_about(None)
    clock.bring_about([])
    disable(owned.BOOT_UNIT)
    reconcile.bring_about(Policy())
    if (restored := hosts.restore(hosts.load())) != hosts.load():
        hosts.save(restored)
    if ports.recorded():
        ports.apply([])
    _restore_nccl()
    for engine in ("docker", "podman"):
        run(engine, "rmi", engines.CURRENT_TAG)  # there may be no such engine or image, or someone's container has it
    bytecode.stop()
    login.remove()
    remove_files()


def _stop_jobs(uid: int) -> None:
    """As the user: `--machine` needs a session bus, which many servers lack."""
    done = run(
        "systemctl", "--user", "stop", _JOB_UNITS, env={"XDG_RUNTIME_DIR": f"/run/user/{uid}"}, seconds=600, uid=uid
    )
    if done.status:
        raise done.error(f"The jobs of {local.user_name(uid)} could not be stopped: {done.message}")


def remove_files(root: str = "") -> None:
    """The record of accounts stays with the locked accounts: without it they would be strangers' on a return."""
    lingering = [path for path in glob.glob(f"{root}/var/lib/systemd/linger/*") if "allready" in read(path)]
    link = [root + environment.CURRENT] if os.path.islink(root + environment.CURRENT) else []
    for path in (*lingering, *link, *(root + path for path in owned.FILES)):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    for path in owned.DIRECTORIES:
        shutil.rmtree(root + path, ignore_errors=True)
    for path in owned.SHARED_DIRECTORIES:
        with contextlib.suppress(OSError):
            os.rmdir(root + path)


def _restore_nccl() -> None:
    theirs, ours = blocks.split(read(_NCCL))
    if ours and theirs:
        write(_NCCL, blocks.join(theirs, []).encode(), 0o644)
    elif ours:
        os.unlink(_NCCL)
