"""Configuring, starting and stopping Slurm's daemons. A restart ends no job."""

from __future__ import annotations

import base64
import contextlib
import os
import pwd
import shutil
import tempfile
import time
from dataclasses import dataclass, replace

from ...system import Done, NodeError, disable, must, read, run, write
from . import accounting, installed
from .installed import CONF, DAEMONS, DATABASE_CONF, HEALTH, KEY, NODE_CONF, PROLOG, UNITS, Record

# As Debian's packages have it. It must be the same on all nodes.
UID = 64030
_STARTING_SECONDS, _CONVERTING_SECONDS = 60, 3600
_TRIALS = {
    "slurmdbd": ("sacctmgr", "-nP", "show", "cluster"),
    "slurmctld": ("sinfo", "--noheader"),
}


@dataclass
class Configuration:
    files: dict[str, str]
    daemons: list[str]
    record: Record


def claim(controller: str) -> None:
    installed.remember(installed.recorded() or Record(controller=controller))


def key() -> str:
    """In base64. Debian's package makes one, and others do not."""
    if not os.path.exists(KEY):
        take_key(base64.b64encode(os.urandom(1024)).decode())
    with open(KEY, "rb") as file:
        return base64.b64encode(file.read()).decode()


def take_key(encoded: str) -> None:
    write(KEY, base64.b64decode(encoded), 0o400)
    shutil.chown(KEY, "munge", "munge")
    must("systemctl", "restart", "munge")


def bring_about(wanted: Configuration) -> None:
    """If the daemons do not come up with the new configuration, they get the old one back."""
    earlier = installed.recorded() or Record()
    before = {path: f"{read(path)}\n" for path in wanted.files if os.path.exists(path)}
    upgrades = bool(earlier.release) and earlier.release != wanted.record.release
    _prepare(wanted)
    _validate(wanted.files)
    if upgrades and "slurmctld" in wanted.daemons:
        must("systemctl", "stop", "slurmctld", "slurmdbd", seconds=300)
        accounting.back_up(wanted.record.release)
    try:
        _start(wanted.files, wanted.daemons, _CONVERTING_SECONDS if upgrades else _STARTING_SECONDS)
    except NodeError:
        if earlier.active and not upgrades and before != wanted.files:
            with contextlib.suppress(NodeError):
                _start(before, wanted.daemons, _STARTING_SECONDS)
        raise
    installed.remember(wanted.record)


def _prepare(wanted: Configuration) -> None:
    os.umask(0o022)
    try:
        pwd.getpwnam("slurm")
    except KeyError:
        must("useradd", "--system", f"--uid={UID}", "--user-group", "--home-dir=/", "--shell=/sbin/nologin", "slurm")
    for place in ("/etc/slurm", "/var/lib/slurm/slurmd"):
        os.makedirs(place, exist_ok=True)
    must("systemctl", "enable", "--now", "--no-reload", "munge")
    if "slurmctld" in wanted.daemons:
        os.makedirs(accounting.STATE, exist_ok=True)
        shutil.chown(accounting.STATE, "slurm", "slurm")
        accounting.make_database()


def _validate(files: dict[str, str]) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".conf") as draft:
        draft.write(files[CONF].replace(f"Include {NODE_CONF}\n", files[NODE_CONF]))
        draft.flush()
        done = run("scontrol", "show", "hostnames", "any", env={"SLURM_CONF": draft.name})
    if done.status:
        raise NodeError(
            f"Slurm cannot read the new slurm.conf, which was not used. See allready_slurm_conf. {done.message}"
        )


def _start(files: dict[str, str], daemons: list[str], seconds: float) -> None:
    new_units = any(read(path) != files[path].strip() for path in UNITS.values() if path in files)
    for path, text in files.items():
        write(path, text.encode(), {DATABASE_CONF: 0o600, HEALTH: 0o755, PROLOG: 0o755}.get(path, 0o644))
    if DATABASE_CONF in files:
        shutil.chown(DATABASE_CONF, "slurm", "slurm")
    if new_units:
        must("systemctl", "daemon-reload")
    must("systemctl", "enable", "--force", "--no-reload", *daemons)
    for daemon in daemons:
        run("systemctl", "reset-failed", daemon)
        must("systemctl", "restart", daemon, seconds=300)
        _await(daemon, seconds)


def _await(daemon: str, seconds: float) -> None:
    """systemd calls a start successful that the daemon gives up a moment later."""
    deadline, said = time.monotonic() + seconds, ""
    while time.monotonic() < deadline and not run("systemctl", "is-active", "--quiet", daemon).status:
        if daemon in _TRIALS:
            done = run(*_TRIALS[daemon])
            is_up = not done.status
        else:
            done = run("scontrol", "show", "slurmd")
            is_up = not (done.status or (done := _own_state()).status or "*" in done.out or "unk" in done.out)
        if is_up:
            return
        said = done.message
        time.sleep(0.3)
    raise NodeError(f"{daemon} did not come up. {last_words(daemon) or said}", "slurm-down")


def _own_state() -> Done:
    return run("sinfo", "--noheader", "--all", f"--nodes={installed.own_name()}", "--format=%t")


def last_words(daemon: str) -> str:
    lines = run("journalctl", "--unit", daemon, "--lines=40", "--output=cat", "--no-pager").out.splitlines()
    return " ".join(list(dict.fromkeys(line for line in lines if "error" in line or "fatal" in line))[-3:])


def switch_off() -> None:
    """The configuration, the key, the queue's state and the database stay, for a return."""
    if record := installed.recorded():
        for daemon in reversed(DAEMONS):
            disable(daemon)
        installed.remember(replace(record, active=False, applied=""))


def leave() -> None:
    """For a node that is removed. With the key it could still act as anyone. Its record stays with the packages."""
    if installed.recorded():
        done = run("scancel", f"--nodelist={installed.own_name()}", seconds=20)
        if done.status and not run("scontrol", "listpids", seconds=20).status:  # it asks only this node's steps
            raise done.error(f"Slurm's jobs run on here, and could not be cancelled: {done.message}")
        switch_off()
        disable("munge")
        for path in (*installed.FILES, KEY):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        installed.remember(Record())
