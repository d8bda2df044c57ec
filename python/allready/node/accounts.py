"""Members' accounts. Only those in our own record are ever changed."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import subprocess
import tempfile
from dataclasses import dataclass, field

from . import blocks
from .system import NodeError, must, read, read_json, run, write, write_json

RECORD = "/etc/allready/accounts.json"
# Run as the member: root must not follow links that a member can plant in their own home.
_READ_KEYS = "cat .ssh/authorized_keys 2>/dev/null || true"
_WRITE_KEYS = "umask 077; mkdir -p .ssh && cat > .ssh/.allready && mv .ssh/.allready .ssh/authorized_keys"


@dataclass
class Account:
    name: str
    uid: int
    keys: list[str] = field(default_factory=list)
    sudo: bool = False
    docker: bool = False
    locked: bool = False
    linger: bool = False


@dataclass
class Accounts:
    ours: list[Account] = field(default_factory=list)
    users: dict[str, int] = field(default_factory=dict)
    groups: dict[str, int] = field(default_factory=dict)
    """These two hold everyone else's."""


def survey(asked: dict[str, int | None]) -> Accounts:
    """`asked` are looked up one by one too, since a directory service may not list its users."""
    record = read_json(RECORD).get("accounts", {})
    users = {user.pw_name: user.pw_uid for user in pwd.getpwall()}
    for name, uid in asked.items():
        with contextlib.suppress(KeyError):
            users[name] = pwd.getpwnam(name).pw_uid
        with contextlib.suppress(KeyError):
            users[pwd.getpwuid(uid or 0).pw_name] = uid or 0
    ours = [_inspect(name) for name, uid in record.items() if users.get(name) == uid]
    users = {name: uid for name, uid in users.items() if record.get(name) != uid}
    groups = {group.gr_name: group.gr_gid for group in grp.getgrall() if record.get(group.gr_name) != group.gr_gid}
    return Accounts(ours, users, groups)


def current(wanted: Account) -> Account | None:
    recorded = read_json(RECORD).get("accounts", {}).get(wanted.name) == wanted.uid
    return _inspect(wanted.name) if recorded and wanted.name in {user.pw_name for user in pwd.getpwall()} else None


def apply(wanted: Account) -> None:
    name = wanted.name
    if current(wanted) is None:
        _create(wanted)
    present = _inspect(name)
    if wanted.locked != present.locked:
        # Expiry is what stops a login by key; locking the password does not.
        must("usermod", "--expiredate", "1" if wanted.locked else "", name)
    if wanted.keys != present.keys:
        _as_member(name, _WRITE_KEYS, blocks.join(blocks.split(_as_member(name, _READ_KEYS))[0], wanted.keys))
    if wanted.sudo != present.sudo:
        _set_sudo(name, wanted.sudo)
    if wanted.docker != present.docker:
        must("groupadd", "--force", "--system", "docker")
        must("gpasswd", "--add" if wanted.docker else "--delete", name, "docker")
    if wanted.linger and not present.linger:
        os.makedirs("/var/lib/systemd/linger", exist_ok=True)
        write(f"/var/lib/systemd/linger/{name}", b"", 0o644)
    if wanted.locked:
        run("loginctl", "disable-linger", name)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"/var/lib/systemd/linger/{name}")
        run("loginctl", "terminate-user", name)  # an open connection would outlast the lock


def _create(wanted: Account) -> None:
    # Recorded first, so that a run that is cut short does not mistake its own work for somebody else's.
    os.makedirs(os.path.dirname(RECORD), exist_ok=True)
    write_json(
        RECORD, {"format": 1, "accounts": {**read_json(RECORD).get("accounts", {}), wanted.name: wanted.uid}}, 0o644
    )
    if wanted.name not in {group.gr_name for group in grp.getgrall()}:
        must("groupadd", "--gid", str(wanted.uid), wanted.name)
    number = str(wanted.uid)
    options = [
        "--create-home",
        "--shell",
        "/bin/bash",
        "--password",
        "*",
        "--key",
        "UMASK=077",
        "--comment",
        "allready member",
    ]
    must("useradd", "--uid", number, "--gid", number, *options, wanted.name)


def _inspect(name: str) -> Account:
    shadow = next((line.split(":") for line in read("/etc/shadow").splitlines() if line.startswith(f"{name}:")), [])
    return Account(
        name=name,
        uid=pwd.getpwnam(name).pw_uid,
        keys=blocks.split(_as_member(name, _READ_KEYS, check=False))[1],
        sudo=os.path.exists(f"/etc/sudoers.d/allready-{name}"),
        docker=any(group.gr_name == "docker" and name in group.gr_mem for group in grp.getgrall()),
        locked=shadow[7:8] == ["1"],
        linger=os.path.exists(f"/var/lib/systemd/linger/{name}"),
    )


def _as_member(name: str, script: str, stdin: str = "", check: bool = True) -> str:
    user = pwd.getpwnam(name)
    try:
        return subprocess.run(
            ["sh", "-c", f'cd "$HOME" && {{ {script}; }}'],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            check=True,
            timeout=20,
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=[],
            env={"HOME": user.pw_dir, "PATH": os.defpath},
        ).stdout
    except subprocess.SubprocessError as error:
        if check:
            raise NodeError(
                f"{name}'s authorized_keys cannot be written: {getattr(error, 'stderr', '') or error}"
            ) from None
        return ""


def _set_sudo(name: str, allowed: bool) -> None:
    path = f"/etc/sudoers.d/allready-{name}"
    if not allowed:
        os.unlink(path)
        return
    rule = f"{name} ALL=(ALL) NOPASSWD: ALL\n".encode()  # a member has no password to give
    with tempfile.NamedTemporaryFile() as trial:
        trial.write(rule)
        trial.flush()
        must("visudo", "--check", "--file", trial.name)
    write(path, rule, 0o440)
