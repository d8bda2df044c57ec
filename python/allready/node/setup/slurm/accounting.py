"""Slurm's database, and who may submit. An account is closed and never deleted, so its history stays."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, field

from ...system import must, run, which

DATABASE, ACCOUNT = "allready_slurm", "lab"
STATE = "/var/lib/slurm/slurmctld"


@dataclass
class Accounts:
    open: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    gpus_per_user: int | None = None


def survey() -> Accounts | None:
    users = run("sacctmgr", "-nP", "show", "association", "format=user,maxsubmit", seconds=20)
    limit = run("sacctmgr", "-nP", "show", "qos", "normal", "format=maxtrespu", seconds=20)
    if users.status or limit.status:
        return None
    rows = [line.split("|") for line in users.out.splitlines() if not line.startswith("|")]
    gpus = limit.out.partition("gres/gpu=")[2].partition(",")[0].strip()
    closed = {name for name, most in rows if most == "0"}
    return Accounts(sorted({name for name, _ in rows} - closed), sorted(closed), int(gpus) if gpus else None)


def make_database() -> None:
    """MariaDB knows the user slurm by the socket that it calls on, so there is no password to keep."""
    must("systemctl", "enable", "--now", "--no-reload", "mariadb", seconds=300)
    statements = [
        f"CREATE DATABASE IF NOT EXISTS {DATABASE}",
        "CREATE USER IF NOT EXISTS slurm@localhost IDENTIFIED VIA unix_socket",
        f"GRANT ALL ON {DATABASE}.* TO slurm@localhost",
    ]
    must(which("mariadb") or "mysql", stdin=";".join(statements))


def back_up(release: str) -> None:
    """A newer Slurm converts its database and its state for good."""
    if not os.path.exists(place := f"/var/lib/slurm/before-{release}"):
        shutil.copytree(STATE, f"{place}.new/slurmctld", dirs_exist_ok=True)
        os.chmod(f"{place}.new", 0o700)
        dump = which("mariadb-dump") or "mysqldump"
        must(dump, "--single-transaction", f"--result-file={place}.new/database.sql", DATABASE, seconds=7200)
        os.rename(f"{place}.new", place)


def keep(wanted: Accounts) -> None:
    """Those that it does not name stay as they are."""
    present = survey() or Accounts()
    if not must("sacctmgr", "-nP", "show", "account", ACCOUNT).strip():
        _change("add", "account", ACCOUNT)
        _change("modify", "qos", "normal", "set", "Flags=DenyOnLimit")  # or such a job would wait for ever
    if new := [name for name in wanted.open if name not in (*present.open, *present.closed)]:
        _change("add", "user", f"name={','.join(new)}", f"account={ACCOUNT}")
    for name in set(wanted.open) & set(present.closed):
        _change("modify", "user", "where", f"name={name}", "set", "MaxSubmitJobs=-1")
    for name in set(wanted.closed) & set(present.open):
        _change("modify", "user", "where", f"name={name}", "set", "MaxSubmitJobs=0")
        must("scancel", f"--user={name}")
    if wanted.gpus_per_user != present.gpus_per_user:
        _change("modify", "qos", "normal", "set", f"MaxTRESPerUser=gres/gpu={wanted.gpus_per_user or -1}")


def _change(*words: str) -> None:
    must("sacctmgr", "--immediate", *words)
