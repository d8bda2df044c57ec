"""uv resolves, because pip judges markers by the controller's platform. pip downloads, because it is what sites
configure."""

import contextlib
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from allready.files.wheels import sources
from allready.model.errors import Refusal
from allready.model.findings import Finding
from allready.model.lock import Platform

_UV_GLIBC_MINORS = (17, 28, *range(31, 40))
_NETWORK_FIX = "Check this machine's connection, and the sources that `pip config list` shows."


def torch_versions(platform: Platform, index: str | None) -> set[str]:
    """In pip's own sources and, if given and reachable, in `index`."""
    patience = ["--retries", "1", "--timeout", "10"] if index else ["--retries", "2"]
    command = _pip("index", "versions", "torch", "--json", *_pip_target(platform), *patience)
    done = _run(command, 300, sources.for_pip(index))
    listed = json.loads(done.stdout)["versions"] if done.returncode == 0 else []
    return {version for version in listed if _torch_constraint().contains(version)}


class NoSolution(Exception):
    """With uv's reason."""


def resolve(
    lines: list[str],
    platform: Platform,
    index: str | None,
    preferred: list[str],
    constraints: Sequence[str] = (),
    options: Sequence[str] = (),
) -> list[str]:
    """A pin for everything that the lines of a requirements file need, keeping `preferred` pins where they fit."""
    with tempfile.TemporaryDirectory() as work:
        pinned, limits = Path(work, "pinned.txt"), Path(work, "limits.txt")
        pinned.write_text("\n".join(preferred))
        limits.write_text("\n".join(constraints))
        arguments = ["compile", "-o", str(pinned), "-c", str(limits), "--no-header", "--no-annotate", *options]
        done = _uv(arguments, lines, platform, index)
        if "No solution found" in done.stderr:
            raise NoSolution(_gist(done.stderr))
        if done.returncode:
            raise _failure(f"Resolving the packages failed: {_gist(done.stderr)}")
        return [line.strip() for line in pinned.read_text().splitlines() if "==" in line or " @ " in line]


def unpack(lines: list[str], platform: Platform, index: str | None, options: Sequence[str], directory: Path) -> None:
    done = _uv(["install", "--no-deps", "--target", str(directory), *options, "-r"], lines, platform, index)
    if done.returncode:
        raise _failure(f"Downloading the job's packages failed: {_gist(done.stderr)}")
    (directory / ".lock").unlink(missing_ok=True)


def _uv(
    arguments: list[str], lines: list[str], platform: Platform, index: str | None
) -> subprocess.CompletedProcess[str]:
    minor = max((m for m in _UV_GLIBC_MINORS if m <= _glibc_minor(platform)), default=17)
    variables = sources.for_uv(index)
    if any(line.startswith("--index-url") for line in lines):  # as with pip, a file's own index wins
        variables.pop("UV_INDEX_URL", None)
    with tempfile.TemporaryDirectory() as work:
        Path(work, "wanted.in").write_text("\n".join(lines))
        command = [find_uv_bin(), "pip", *arguments, f"{work}/wanted.in", "--quiet", "--no-config"]
        command += ["--only-binary=:all:", "--python", sys.executable, f"--python-version={_newest(platform)}"]
        command += [f"--python-platform={platform.arch}-manylinux_2_{minor}", *sources.uv_options()]
        return _run(command, 6 * 3600, variables)


def download(pins: list[str], platform: Platform, index: str | None, directory: Path) -> None:
    exact = [pin.replace("==", "===") for pin in pins]  # ==2.13.0 would also match 2.13.0+cpu
    command = _pip("download", "-q", "--no-deps", "--no-cache-dir", "-d", str(directory), *_pip_target(platform))
    done = _run([*command, *exact], 6 * 3600, sources.for_pip(index))
    if done.returncode:
        errors = "\n".join(line for line in done.stderr.splitlines() if not line.startswith("WARNING"))
        raise _failure(f"Downloading wheels failed: {_gist(errors)}")


@functools.cache
def _torch_constraint() -> SpecifierSet:
    allowed = SpecifierSet()
    for path in map(Path, sources.settings().get("constraint", [])):
        for line in path.read_text().splitlines() if path.is_file() else []:
            with contextlib.suppress(InvalidRequirement):
                if (requirement := Requirement(line.partition("#")[0])).name == "torch":
                    allowed &= requirement.specifier
    return allowed


def _pip(*arguments: str) -> list[str]:
    return [*sources.PIP, "--disable-pip-version-check", "--no-input", *arguments]


def _pip_target(platform: Platform) -> list[str]:
    tags = [f"manylinux_2_{minor}" for minor in range(_glibc_minor(platform), 4, -1)]
    tags += ["manylinux2014", "manylinux2010", "manylinux1", "linux"]
    platforms = [f"--platform={tag}_{platform.arch}" for tag in tags]
    return ["--only-binary=:all:", f"--python-version={_newest(platform)}", "--implementation=cp", *platforms]


def _newest(platform: Platform) -> str:
    """The patch level matters to Requires-Python: a node's 3.11 is never 3.11.0."""
    return f"{platform.python}.99"


def _glibc_minor(platform: Platform) -> int:
    return int(platform.glibc.split(".")[1])


def _run(command: list[str], seconds: float, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "NO_COLOR": "1", **(env or {})}
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=seconds, env=environment
        )
    except subprocess.TimeoutExpired:
        raise _failure(f"The package sources gave no answer within {seconds:g} s.") from None


def _gist(output: str) -> str:
    output = re.sub(r"://[^/\s]*@", "://****@", output)
    return " ".join(re.sub(r"[^\x20-\x7e]", " ", output).split())[:700]


def _failure(evidence: str) -> Refusal:
    return Refusal(Finding("download-failed", "error", [], evidence, _NETWORK_FIX))
