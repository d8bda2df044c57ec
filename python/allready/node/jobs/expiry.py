"""Clearing old jobs away. Age counts from a job's last sign of life."""

from __future__ import annotations

import contextlib
import os
import shutil
import time

from ..system import entries, read_json
from . import records, store
from .records import JobPart

DAY = 86400
NOTICE_DAYS = 7


def listing(node: str, keep_days: int) -> list[JobPart]:
    """The node's jobs, with the date on those of the user's that will soon go."""
    parts = store.listing(node)
    for part in (part for part in parts if part.kind == "script" and not part.running):
        last = _idle_since(store.locate(part.id, node), keep_days - NOTICE_DAYS)
        part.expires = last and last + keep_days * DAY
    return parts


def prune(node: str, keep_days: int | None) -> list[str]:
    """Returns the user's jobs that went; without `keep_days`, none does. allready's own go after a day."""
    deleted = []
    for identity in entries(records.jobs_root()):
        directory = store.locate(identity, node)
        users = read_json(f"{directory}/job.json").get("kind", "script") == "script"
        days = keep_days if users else 1
        with contextlib.suppress(OSError):
            if days and _idle_since(directory, days) and not store.running(directory):
                shutil.rmtree(directory)
                deleted += [identity] if users else []
                parent = f"{records.jobs_root()}/{identity}"
                for link in (f"{parent}/{name}" for name in entries(parent)):
                    if os.path.islink(link) and os.readlink(link) == directory:
                        os.unlink(link)
                os.rmdir(parent)
    return deleted


def _idle_since(directory: str, days: int) -> float | None:
    """The latest change anywhere in it; None if that is within `days`, or cannot be told."""
    newest, pending = 0.0, [directory]
    try:
        while pending:
            path = pending.pop()
            newest = max(newest, os.lstat(path).st_mtime)
            if newest > time.time() - days * DAY:
                return None
            if os.path.isdir(path) and not os.path.islink(path):
                pending += [f"{path}/{name}" for name in os.listdir(path)]
    except OSError:
        return None
    return newest
