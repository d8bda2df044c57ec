"""Files that allready owns whole: root's, readable by all, and replaced in one step."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import json
import os
import py_compile
import tempfile
import zipfile
import zlib
from dataclasses import dataclass

from ..facts import environment
from ..rpc import protocol
from ..system import NodeError, read, relabel, sha256, which, write

PROGRAM, COMPILED = f"{environment.ROOT}/node.pyz", f"{environment.ROOT}/node-compiled.pyz"


@dataclass
class File:
    sha256: str
    mode: int = 0o644
    uid: int = 0


def inspect(path: str) -> File | None:
    digest = sha256(path)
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
    if PROGRAM in contents:
        if not diffs and not compiled_is_sound():
            diffs.append(protocol.diff(COMPILED, [], ["(a program)"]))
        if not dry:
            _write(COMPILED, _compiled(base64.b64decode(contents[PROGRAM])))
    return diffs


def compiled_is_sound() -> bool:
    try:
        with zipfile.ZipFile(COMPILED) as archive:
            intact = archive.testzip() is None and archive.comment.decode() == sha256(PROGRAM)
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error):
        return False
    return intact and (os.stat(COMPILED).st_uid, os.stat(COMPILED).st_mode & 0o7777) == (0, 0o644)


def _compiled(archive: bytes) -> bytes:
    """With bytecode beside each source, which another version of Python passes over. It ends in the archive's hash."""
    result = io.BytesIO(archive)
    with tempfile.TemporaryDirectory() as work, zipfile.ZipFile(result, "a", zipfile.ZIP_DEFLATED) as both:
        both.comment = hashlib.sha256(archive).hexdigest().encode()
        for name in both.namelist():
            unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
            py_compile.compile(both.extract(name, work), f"{work}/code", name, True, invalidation_mode=unchecked)
            both.write(f"{work}/code", f"{name}c")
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
        relabel(path)
