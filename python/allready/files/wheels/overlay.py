"""A job's own packages: resolved against what the nodes have, and unpacked here as one tree to lay over it."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from allready.files import paths
from allready.files.wheels import tools
from allready.files.wheels.requirements import Wanted
from allready.model.errors import InputError
from allready.model.lock import Platform
from allready.node.run.installed import Installed

KEPT = 20
# torch, and what is built to go with it. A job cannot have others.
_FIXED = re.compile(r"torch|(pytorch-)?triton|nvidia-(cu(?!tlass|dnn-front)|nccl|nv).*|cuda-(bindings|toolkit)")
_FOR_ONE_TORCH = ("torchvision", "torchaudio", "torchcodec")
# uv names this machine's Python in a script: in one line, or in three where its path is awkward.
_INTERPRETER = re.compile(rb"\A#!(/bin/sh\n'{3}exec' .*\n' '{3}|\S*python[\d.]*)\n")


def build(
    wanted: Wanted, base: Installed, torch_index: str, say: Callable[[str], None], chosen: list[str]
) -> tuple[Path, list[str]]:
    """The tree, and what it holds: where they fit, the versions `chosen` for other nodes.

    The same request gives the same versions again, with no network.
    """
    request = json.dumps([astuple(wanted), astuple(base), chosen, _own_wheels(wanted)], sort_keys=True)
    home = paths.cache() / "packages"
    made = home / hashlib.sha256(request.encode()).hexdigest()[:24]
    if not made.is_dir():
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home, prefix=".") as work:
            say("Resolving the job's packages ...")
            result = Path(work, "result")
            (result / "tree").mkdir(parents=True)
            pins = _make(wanted, base, torch_index, chosen, Path(work), result / "tree")
            (result / "pins").write_text("\n".join(re.sub(r"://[^/\s]*@", "://****@", pin) for pin in pins))
            with contextlib.suppress(OSError):  # another launch may have been quicker
                result.rename(made)
    os.utime(made)
    for old in sorted(home.glob("[!.]*"), key=lambda path: path.stat().st_mtime)[:-KEPT]:
        shutil.rmtree(old, ignore_errors=True)
    return made / "tree", (made / "pins").read_text().splitlines()


def _own_wheels(wanted: Wanted) -> list[float]:
    """A wheel that the user builds again keeps its name."""
    urls = re.findall(r"file://\S+", " ".join([*wanted.requirements, *wanted.sources]))
    return [path.stat().st_mtime for url in urls if (path := Path(unquote(urlparse(url).path))).exists()]


def _make(wanted: Wanted, base: Installed, torch_index: str, chosen: list[str], work: Path, tree: Path) -> list[str]:
    platform = Platform(base.python, base.arch, base.glibc)
    have: dict[str, str] = {canonicalize_name(name): version for name, version in base.packages.items()}
    fixed = {name: version for name, version in have.items() if _FIXED.fullmatch(name)}
    stand_ins = [_stand_in(name, version, base.torch_needs, work) for name, version in fixed.items()]

    def resolve(index: str | None) -> list[str]:
        lines = [*wanted.sources, *wanted.requirements, *stand_ins]
        liked = {name: f"{name}=={version}" for name, version in have.items() if name not in fixed}
        preferred = list((liked | {_name(pin): pin for pin in chosen if "==" in pin}).values())
        try:
            pins = tools.resolve(lines, platform, index, preferred, wanted.constraints, wanted.options)
        except tools.NoSolution as error:
            raise _refusal(str(error), fixed) from None
        return [pin for pin in pins if _name(pin) not in fixed and pin != f"{_name(pin)}=={have.get(_name(pin))}"]

    pins, index = resolve(None), None
    # These come in a build for each of torch's, and only PyTorch's own index has them all.
    if any(pin.startswith(_FOR_ONE_TORCH) for pin in pins) and (variant := have.get("torch", "").partition("+")[2]):
        own = f"{torch_index.rstrip('/')}/{variant}"
        if tools.torch_versions(platform, own) - tools.torch_versions(platform, None):
            pins, index = resolve(own), own
    if hashed := [" --hash=".join([pin, *wanted.hashes.get(_name(pin), [])]) for pin in pins]:
        tools.unpack([*wanted.sources, *hashed], platform, index, wanted.options, tree)
    for script in (path for path in (tree / "bin").glob("*") if path.is_file()):
        script.write_bytes(_INTERPRETER.sub(b"#!/usr/bin/env python3\n", script.read_bytes()))
    return pins


def _name(pin: str) -> str:
    return canonicalize_name(re.split("[ =]", pin)[0])


def _stand_in(name: str, version: str, torch_needs: list[str], work: Path) -> str:
    """A wheel of nothing but its name, so that the resolver knows of the nodes' torch without any index having it."""
    needs = [need for need in torch_needs if name == "torch" and not re.match(r"nvidia|cuda|\S*triton", need)]
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(file := work / f"{stem}-py3-none-any.whl", "w") as wheel:
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, *(f"Requires-Dist: {n}" for n in needs)]))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    return f"{name} @ {file.as_uri()}"


def _refusal(reason: str, fixed: dict[str, str]) -> InputError:
    if any(re.search(rf"(?<![\w-]){re.escape(name)}(\{{[^}}]*\}})?[<>=!~]", reason) for name in fixed):
        fix = "Ask for a release that fits this torch, or have the cluster's changed with allready_torch."
        return InputError(f"The job's packages need another torch than the nodes' {fixed.get('torch')}: {reason}", fix)
    fix = "Correct --with or the requirements. Every package needs a wheel for the nodes; `pip wheel` makes one."
    return InputError(f"No set of wheels fits the job's packages: {reason}", fix)
