"""Requirements files as people write them, put together as one that uv takes."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from allready.files import user_text
from allready.model.errors import InputError

_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[ =]*(.*)")
_SOURCES = {"-i": "--index-url", "-f": "--find-links"}
# These change nothing where only wheels are taken.
_PASSED_OVER = ("--prefer-binary", "--only-binary", "--require-hashes", "--use-feature")


@dataclass
class Wanted:
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """Lines that name an index, or a directory of wheels."""
    options: list[str] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)


def read(files: tuple[str, ...]) -> Wanted:
    wanted = Wanted()
    for file in files:
        _read(Path(file).expanduser().absolute(), wanted, wanted.requirements, ())
    return wanted


def _read(file: Path, wanted: Wanted, into: list[str], above: tuple[Path, ...]) -> None:
    if file.resolve() in above:
        return
    text = re.sub(r"(^|[ \t])#.*", "", user_text.read(str(file)), flags=re.MULTILINE)
    for line in filter(None, map(str.strip, re.sub(r"\\[ \t]*(\n|\Z)", " ", text).splitlines())):
        line = re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), line)
        name, value = found.groups() if (found := _OPTION.fullmatch(line)) else ("", "")
        name, value = _SOURCES.get(name, name), value.strip("'\"")
        if name in ("-r", "--requirement", "-c", "--constraint"):
            to = wanted.constraints if name in ("-c", "--constraint") else into
            _read(file.parent / value, wanted, to, (*above, file.resolve()))
        elif name in ("--index-url", "--extra-index-url", "--no-index"):
            wanted.sources.append(f"{name} {value}".strip())
        elif name == "--find-links":
            wanted.sources.append(f"{name} {value if '://' in value else (file.parent / value).as_uri()}")
        elif name in ("--pre", "--trusted-host"):
            wanted.options.append(f"{name}={value}" if value else "--prerelease=allow")
        elif name not in _PASSED_OVER:
            into.append(_requirement(line, file, wanted))


def _requirement(line: str, file: Path, wanted: Wanted) -> str:
    plain = re.sub(r"\s--hash[ =]\s*\S+", "", line).strip()
    if plain.endswith(".whl") and " @ " not in plain:
        where = plain if "://" in plain else (file.parent / plain).as_uri()
        plain = f"{os.path.basename(plain).partition('-')[0]} @ {where}"
    try:
        requirement = Requirement(plain)
        if requirement.url and not requirement.url.partition("#")[0].endswith(".whl"):
            raise InvalidRequirement
    except InvalidRequirement:
        shown = re.sub(r"://[^/\s]*@", "://****@", line)[:200]
        fix = "Every package needs a wheel: make one with `pip wheel`, and name that. The project is sent anyway."
        raise InputError(f"{file} has {shlex.quote(shown)}, which names no package or wheel.", fix) from None
    if hashes := re.findall(r"--hash[ =]\s*(\S+)", line):
        wanted.hashes.setdefault(canonicalize_name(requirement.name), []).extend(hashes)
    return plain
