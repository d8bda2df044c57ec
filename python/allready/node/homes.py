"""Members' homes and keys. A home may be shared with the other nodes, and closed to root."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import shutil
import subprocess
import tempfile
import time

from . import blocks
from .system import NodeError, entries, must, run, which

# Run as the member: root must not follow links that a member can plant in their own home.
_READ_KEYS = "[ ! -e .ssh/authorized_keys ] || cat .ssh/authorized_keys"
_WRITE_KEYS = (
    'umask 077; mkdir -p .ssh && t=$(mktemp .ssh/.allready.XXXXXX) && cat >"$t" && mv "$t" .ssh/authorized_keys'
)
_SERVER_SECONDS = 20


def ensure(name: str, uid: int) -> str:
    """Where root may not make it, the file server may be a node too, and be making it just now."""
    base = re.search(r"^HOME=(.+)", run("useradd", "-D").out, re.MULTILINE)
    home, deadline = os.path.join(base[1] if base else "/home", name), time.monotonic() + _SERVER_SECONDS
    while name not in entries(os.path.dirname(home)) and not os.path.isdir(home):
        with contextlib.suppress(OSError, NodeError):
            _make(home, uid)
            break
        if time.monotonic() > deadline:
            raise NodeError(
                f"Root cannot make {home} here, so {name} has no account here yet. On the file server, make it with "
                f"`sudo install -d -m 700 -o {uid} -g {uid} DIRECTORY`; then run `allready provision`."
            )
        time.sleep(0.5)
    if (owner := os.stat(home).st_uid) != uid:
        raise NodeError(f"{home} is there already, and belongs to uid {owner}. If it is {name}'s, give --uid {owner}.")
    return home


def keys(name: str) -> list[str]:
    try:
        return blocks.split(_as_member(name, _READ_KEYS))[1]
    except NodeError:
        return []


def set_keys(name: str, wanted: list[str]) -> None:
    _as_member(name, _WRITE_KEYS, blocks.join(blocks.split(_as_member(name, _READ_KEYS))[0], wanted))


def _make(home: str, uid: int) -> None:
    """Whole, and then in one step, since other nodes may be at it too."""
    os.makedirs(os.path.dirname(home), exist_ok=True)
    work = tempfile.mkdtemp(dir=os.path.dirname(home), prefix=".allready-")
    try:
        if os.path.isdir("/etc/skel"):
            shutil.copytree("/etc/skel", work, symlinks=True, dirs_exist_ok=True)
        os.chmod(work, 0o700)
        must("chown", "--recursive", "--no-dereference", f"{uid}:{uid}", work)
        os.rename(work, home)
    finally:
        shutil.rmtree(work, ignore_errors=True)
    if which("restorecon"):
        run("restorecon", "-R", home)


def _as_member(name: str, script: str, stdin: str = "") -> str:
    user, said = pwd.getpwnam(name), ""
    for _ in range(3):  # a file that another node has just replaced is stale here
        try:
            return subprocess.run(
                ["sh", "-c", f'cd "$HOME" && {{ {script}; }}'],
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                check=True,
                timeout=30,
                user=user.pw_uid,
                group=user.pw_gid,
                extra_groups=[],
                env={"HOME": user.pw_dir, "PATH": os.defpath},
            ).stdout
        except subprocess.SubprocessError as error:
            said = getattr(error, "stderr", "") or str(error)
    raise NodeError(f"{name}'s authorized_keys cannot be written: {said}")
