"""Files that allready owns whole: root's, readable by all, and replaced in one step."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import json
import marshal
import os
import zipfile
from dataclasses import dataclass
from importlib import util

from . import environment, protocol
from .system import NodeError, read, run, which, write

PROGRAM, COMPILED = f"{environment.ROOT}/node.pyz", f"{environment.ROOT}/node-compiled.pyz"


@dataclass
class File:
    sha256: str
    mode: int = 0o644
    uid: int = 0


def inspect(path: str) -> File | None:
    digest = environment.sha256(path)
    return File(digest, os.stat(path).st_mode & 0o7777, os.stat(path).st_uid) if digest else None


def install(contents: dict[str, str], dry: bool) -> list[dict[str, str]]:
    """`contents` is in base64, by path. Returns a diff for each file that was not as it should be."""
    os.umask(0o022)
    diffs = []
    for path, encoded in contents.items():
        data = base64.b64decode(encoded)
        if inspect(path) == File(hashlib.sha256(data).hexdigest()):
            continue
        before, after = ("", "(a program)") if b"\0" in data else (read(path), data.decode())
        diffs.append(protocol.diff(path, shown(path, before), shown(path, after)))
        if not dry:
            _write(path, data)
    if PROGRAM in contents and not dry:
        _write(COMPILED, _compiled(base64.b64decode(contents[PROGRAM])))
    return diffs


def _compiled(archive: bytes) -> bytes:
    """With bytecode beside each source, which another version of Python passes over. It ends in the archive's hash."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as sources, zipfile.ZipFile(result, "w") as both:
        both.comment = hashlib.sha256(archive).hexdigest().encode()
        for name in sources.namelist():
            both.writestr(zipfile.ZipInfo(name), source := sources.read(name))
            code = marshal.dumps(compile(source, name, "exec", dont_inherit=True))
            # Flag 1: it is not to be compared with its source.
            both.writestr(
                zipfile.ZipInfo(f"{name}c"), util.MAGIC_NUMBER + b"\1\0\0\0" + util.source_hash(source) + code
            )
    return result.getvalue()


def shown(path: str, text: str) -> list[str]:
    """cluster.json is mostly hashes, so its diff is of what it means."""
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        if path.endswith("/cluster.json"):
            state = json.loads(text)
            peers = [f"peer {name} at {peer['address']}" for name, peer in state["peers"].items()]
            locks = (state["stack"] or {}).get("locks", {}).values()
            return peers + sorted({f"pin {pin}" for lock in locks for pin in lock["pins"]})
    return text.splitlines()


def _write(path: str, data: bytes) -> None:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write(path, data, 0o644)
    except OSError as error:
        raise NodeError(f"{path} cannot be written: {error.strerror}", protocol.kind_of(error)) from None
    if which("restorecon"):
        run("restorecon", path)
