"""Requirements files as people write them, put together as one that uv takes."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from allready.files import user_text
from allready.files.wheels import conda
from allready.files.wheels.tools import newest_python, without_passwords
from allready.model.errors import InputError
from allready.model.lock import Platform

_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[ =]*(.*)")
_SOURCES = {"-i": "--index-url", "-f": "--find-links"}
_PASSED_OVER = ("--prefer-binary", "--only-binary", "--no-binary", "--require-hashes", "--use-feature")
_DIRECTORY = re.compile(
    r"(?:[\w.-]+ *@ *)?(?:file:(?://)?)?(?P<path>[^\[\];]+?)(?P<extras>\[[\w ,.-]*\])? *(?P<marker>;.*)?"
)


@dataclass
class Wanted:
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """Lines that name an index, or a directory of wheels."""
    options: list[str] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)
    directories: dict[str, str] = field(default_factory=dict)
    """Projects on this machine, each with the extras and the marker that follow its name."""
    import_roots: list[str] = field(default_factory=list)
    """Directories of a project that has nothing to build."""
    data: list[str] = field(default_factory=list)
    """What lies among a project's files, and is no part of it."""
    notes: list[str] = field(default_factory=list)
    """For the user: what was seen, and is left out."""

    @property
    def names(self) -> list[str]:
        return [
            canonicalize_name(found[0])
            for line in self.requirements
            if (found := re.match(r"[\w.-]+(?![\w.-]*[+:])", line))
        ]

    def exact_versions(self, platform: Platform) -> dict[str, str]:
        """By name, the versions that lines pin, where their markers hold on the nodes."""
        found: dict[str, str] = {}
        for line in (*self.constraints, *self.requirements):
            if "://" in line:
                continue
            requirement = Requirement(line)
            if not requirement.marker or requirement.marker.evaluate(_markers_of(platform)):
                exact = (
                    own for own in requirement.specifier if own.operator in ("==", "===") and "*" not in own.version
                )
                found |= {canonicalize_name(requirement.name): own.version for own in exact}
        return found


def _markers_of(platform: Platform) -> dict[str, str]:
    return {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": platform.arch,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "python_version": platform.python,
        "python_full_version": newest_python(platform),
    }


def read(files: Iterable[str], wanted: Wanted | None = None) -> Wanted:
    wanted = wanted or Wanted()
    for file in files:
        _read(Path(file).expanduser().absolute(), wanted, wanted.requirements, ())
    return wanted


def _read(file: Path, wanted: Wanted, into: list[str], above: tuple[Path, ...]) -> None:
    if file.resolve() in above:
        return
    if file.suffix in (".yml", ".yaml"):
        environment = conda.read(file)
        wanted.notes += environment.notes
        take("\n".join(environment.lines), file, wanted, into, above)
    else:
        take(user_text.read(str(file)), file, wanted, into, above)


def take(text: str, file: Path, wanted: Wanted, into: list[str], above: tuple[Path, ...] = ()) -> None:
    """`text` is that of `file`, or stands for it."""
    text = re.sub(r"(^|[ \t])#.*", "", text, flags=re.MULTILINE)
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
            line = value if name in ("-e", "--editable") else line
            if not _take_directory(line, file, wanted):
                into.append(_requirement(line, file, wanted))


def _take_directory(line: str, file: Path, wanted: Wanted) -> bool:
    if not (found := _DIRECTORY.fullmatch(line)) or not re.match(r"[.~]|.*/", found["path"]):
        return False
    # pip goes from the directory where it is typed, which for a file in requirements/ is the one above.
    for start in (file.parent, Path.cwd(), file.parent.parent):
        if is_buildable(directory := Path(os.path.abspath(start / os.path.expanduser(found["path"])))):
            wanted.directories[str(directory)] = f"{found['extras'] or ''} {found['marker'] or ''}".strip()
            return True
    return False


def is_buildable(directory: Path) -> bool:
    return any(os.path.isfile(directory / name) for name in ("pyproject.toml", "setup.py"))


def _requirement(line: str, file: Path, wanted: Wanted) -> str:
    plain = re.sub(r"\s--hash[ =]\s*\S+", "", line).strip()
    if re.match(r"(git\+\w+|https?|file)://", plain):
        return plain
    if plain.endswith((".whl", ".tar.gz", ".zip")) and " @ " not in plain and (file.parent / plain).is_file():
        return (file.parent / plain).as_uri()
    try:
        requirement = Requirement(plain)
    except InvalidRequirement:
        shown = without_passwords(line)[:200]
        fix = "A line gives a package, a URL, the path of a wheel, or a directory with pyproject.toml or setup.py."
        raise InputError(f"{file} has {shlex.quote(shown)}, which names no package.", fix) from None
    if hashes := re.findall(r"--hash[ =]\s*(\S+)", line):
        wanted.hashes.setdefault(canonicalize_name(requirement.name), []).extend(hashes)
    return plain
