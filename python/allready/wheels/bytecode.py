"""Bytecode for a set of wheels, compiled once here in place of once on every node."""

import gc
import hashlib
import marshal
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib import util
from pathlib import Path

from allready.model.lock import Lock, Platform
from allready.node.bytecode import NEVER_IMPORTED
from allready.node.environment import Wheel, sha256
from allready.storage import paths
from allready.storage.paths import stored

# Fewer nodes are quicker by themselves.
_WORTH_IT_FROM = 3
_BATCH = 100


def for_nodes(lock: Lock, platform: Platform, count: int) -> Wheel | None:
    """None where it would not help, or this machine's Python is not the nodes'. They then compile when idle."""
    if count < _WORTH_IT_FROM or platform.python != "{}.{}".format(*sys.version_info):
        return None
    name = f"bytecode-{hashlib.sha256(lock.identity(util.MAGIC_NUMBER.hex()).encode()).hexdigest()[:12]}.zip"
    home = paths.cache() / "wheels"
    for path in home.glob(f"*/{name}"):
        if stored(earlier := _described(path)) == path:
            return earlier
    with tempfile.TemporaryDirectory(dir=home, prefix=".") as work:
        # In a process of its own, since Ansible's workers may have no pool.
        command = [sys.executable, "-I", "-m", __name__, f"{work}/{name}", *(str(stored(w)) for w in lock.wheels)]
        if subprocess.run(command, capture_output=True).returncode:
            return None
        made = _described(Path(work, name))
        stored(made).parent.mkdir(exist_ok=True)
        Path(work, name).replace(stored(made))
    return made


def _described(path: Path) -> Wheel:
    return Wheel(path.name, sha256(str(path)) or "", path.stat().st_size)


def _compile(wheel: str, names: list[str]) -> list[tuple[str, bytes]]:
    warnings.simplefilter("ignore")
    gc.disable()
    found = []
    with zipfile.ZipFile(wheel) as archive:
        for name in names:
            try:
                code = compile(archive.read(name), name, "exec", dont_inherit=True)
            except (SyntaxError, ValueError):  # a template, or code for another Python
                continue
            found.append((name, zlib.compress(marshal.dumps(code), 1)))
    return found


def _sources(wheel: str) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    return [name for name in names if name.endswith(".py") and not re.search(NEVER_IMPORTED, f"/site-packages/{name}")]


def _main(target: str, *wheels: str) -> None:
    sources = {wheel: _sources(wheel) for wheel in wheels}
    # Where two wheels hold one path, there is no telling whose file is installed.
    holders = Counter(name for names in sources.values() for name in names)
    with ProcessPoolExecutor() as pool, zipfile.ZipFile(target, "w") as result:
        result.comment, batches = util.MAGIC_NUMBER, []
        for wheel, held in sources.items():
            names = [name for name in held if holders[name] == 1]
            batches += [pool.submit(_compile, wheel, names[at : at + _BATCH]) for at in range(0, len(names), _BATCH)]
        for name, code in (own for batch in batches for own in batch.result()):
            result.writestr(zipfile.ZipInfo(name), code)


if __name__ == "__main__":
    _main(*sys.argv[1:])
