"""Files that allready owns whole: root's, readable by all, and replaced in one step."""

from __future__ import annotations

import base64
import binascii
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
_SEAL_BYTES = 72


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
    if PROGRAM in contents:
        if not diffs and not compiled_is_sound():
            diffs.append(protocol.diff(COMPILED, [], ["(a program)"]))
        if not dry:
            _write(COMPILED, _compiled(base64.b64decode(contents[PROGRAM])))
    return diffs


def compiled_is_sound() -> bool:
    """The bootstrap in `allready.plugins.remote` makes the same test before it runs the file."""
    try:
        with open(COMPILED, "rb") as file:
            facts, data = os.fstat(file.fileno()), file.read()
    except OSError:
        return False
    sealed = data == _sealed(data[:-_SEAL_BYTES], environment.sha256(PROGRAM) or "")
    return sealed and (facts.st_uid, facts.st_mode & 0o7777) == (0, 0o644)


def _sealed(body: bytes, digest: str) -> bytes:
    """Ends in the hash of the archive that it was made from, and its own checksum."""
    return b"%b%b%08x" % (body, digest.encode(), binascii.crc32(body))


def _compiled(archive: bytes) -> bytes:
    """With bytecode beside each source, which another version of Python passes over."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as sources, zipfile.ZipFile(result, "w") as both:
        both.comment = bytes(_SEAL_BYTES)
        for name in sources.namelist():
            both.writestr(zipfile.ZipInfo(name), source := sources.read(name), zipfile.ZIP_DEFLATED)
            code = marshal.dumps(compile(source, name, "exec", dont_inherit=True))
            # Flag 1: it is not to be compared with its source.
            head = util.MAGIC_NUMBER + b"\1\0\0\0" + util.source_hash(source)
            both.writestr(zipfile.ZipInfo(f"{name}c"), head + code, zipfile.ZIP_DEFLATED)
    return _sealed(result.getvalue()[:-_SEAL_BYTES], hashlib.sha256(archive).hexdigest())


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
