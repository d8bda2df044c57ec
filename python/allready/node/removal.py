"""Takes everything of allready's off a node. Drivers, system packages and people's files stay."""

from __future__ import annotations

import contextlib
import glob
import os
import pwd
import shutil

from . import accounts, blocks, bytecode, containers, environment, hosts
from .firewall import reconcile
from .firewall.policy import Policy
from .survey import OWN_FILES
from .system import entries, read, run, write

_NCCL = "/etc/nccl.conf"


def present() -> bool:
    own = {path for pattern in OWN_FILES for path in glob.glob(pattern)} - {_NCCL, accounts.RECORD}
    return bool(own or os.path.exists(environment.ROOT) or blocks.split(hosts.load())[1] or reconcile.changes(Policy()))


def remove() -> None:
    for uid in filter(str.isdigit, entries("/run/user")):
        with contextlib.suppress(KeyError):
            run("systemctl", "--user", f"--machine={pwd.getpwuid(int(uid)).pw_name}@", "stop", "allready-*")
    for account in accounts.survey({}).ours:
        accounts.apply(accounts.Account(account.name, account.uid, locked=True))
    run("systemctl", "disable", "--now", "--no-reload", "allready-network.service")
    reconcile.bring_about(Policy())
    if (restored := hosts.restore(hosts.load())) != hosts.load():
        hosts.save(restored)
    _restore_nccl()
    for engine in ("docker", "podman"):
        run(engine, "rmi", containers.CURRENT_TAG)
    lingering = [path for path in glob.glob("/var/lib/systemd/linger/*") if "allready" in read(path)]
    # The record of accounts stays with the locked accounts: without it they would be strangers' on a return.
    for path in {*lingering, *(path for pattern in OWN_FILES for path in glob.glob(pattern))} - {
        _NCCL,
        accounts.RECORD,
    }:
        os.unlink(path)
    with contextlib.suppress(OSError):
        os.rmdir(os.path.dirname(accounts.RECORD))
    bytecode.stop()
    shutil.rmtree(environment.ROOT, ignore_errors=True)


def _restore_nccl() -> None:
    theirs, ours = blocks.split(read(_NCCL))
    if ours and theirs:
        write(_NCCL, blocks.join(theirs, []).encode(), 0o644)
    elif ours:
        os.unlink(_NCCL)
