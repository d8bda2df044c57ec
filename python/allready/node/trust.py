"""Whether someone else could have written a file that we are about to run or to obey."""

from __future__ import annotations

import grp
import os
import pwd
import stat
from collections.abc import Collection, Iterator

_MOST_LINKS = 40


def ourselves() -> set[int]:
    """Root, this user, and whoever became root through sudo."""
    return {0, os.geteuid(), int(os.environ.get("SUDO_UID", 0)) if os.geteuid() == 0 else 0}


def is_open(path: str, trusted: Collection[int], holds_only_ours: bool = False) -> bool:
    """Whether another user owns it or can write to it. They can add to a sticky directory, and change nothing in it."""
    try:
        facts = os.lstat(path)
    except OSError:
        return False
    if facts.st_uid not in trusted:
        return True
    if stat.S_ISLNK(facts.st_mode) or (holds_only_ours and facts.st_mode & stat.S_ISVTX):
        return False
    return bool(facts.st_mode & stat.S_IWOTH or (facts.st_mode & stat.S_IWGRP and _has_others(facts.st_gid, trusted)))


def open_on_the_way(path: str) -> str | None:
    """The first file, link or directory through which another user could put something else at `path`."""
    # In a user namespace, the system's files may show another owner than root. Whoever owns / has them all anyway.
    trusted = {*ourselves(), os.stat("/").st_uid}
    return next((step for step in _steps(path) if is_open(step, trusted, holds_only_ours=True)), None)


def open_within(top: str, trusted: Collection[int] | None = None) -> str | None:
    trusted = trusted or ourselves()
    below = (f"{parent}/{name}" for parent, names, files in os.walk(top) for name in names + files)
    for path in (top, *below):
        if is_open(path, trusted) or (os.path.islink(path) and is_open(os.path.realpath(path), trusted)):
            return path
    return None


def _steps(path: str) -> Iterator[str]:
    here, rest, links = "/", os.path.abspath(path).split("/"), 0
    while rest and links < _MOST_LINKS:
        step = os.path.normpath(os.path.join(here, rest.pop(0)))
        yield step
        if os.path.islink(step):
            target, links = os.readlink(step), links + 1
            here, rest = "/" if os.path.isabs(target) else here, target.split("/") + rest
        else:
            here = step


def _has_others(gid: int, trusted: Collection[int]) -> bool:
    """Ubuntu gives each user a group of their own, and lets that write. Debian has an empty one for /usr/local."""
    try:
        group = grp.getgrgid(gid)
        names = {user.pw_name for user in map(_user, trusted) if user}
    except KeyError:
        return True
    private = group.gr_name in names or (group.gr_name == "staff" and gid == 50)
    return not private or not set(group.gr_mem) <= names


def _user(uid: int) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwuid(uid)
    except KeyError:
        return None
