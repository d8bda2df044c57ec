"""A conda environment.yml as lines for pip. On PyPI a name may be a stranger's, so only known ones carry over."""

import re
import shlex
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from allready.files import user_text
from allready.model.errors import InputError

# [CHANNEL::]NAME, then perhaps a version.
_ENTRY = re.compile(r"(?:\S+::)?([\w.-]*)\s*(.*)", re.DOTALL)


@dataclass
class _File:
    dependencies: list[str | dict[str, list[str] | None]]
    variables: dict[str, object] = field(default_factory=dict)


@dataclass
class Environment:
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out."""


def read(file: Path) -> Environment:
    names = tomllib.loads(Path(__file__).with_name("conda_names.toml").read_text())
    on_pypi = {name: name for name in names["same"]} | names["renamed"]
    declared, found, supplied, unknown = _parse(file), Environment(), [], []
    for entry in declared.dependencies:
        if isinstance(entry, dict):
            found.lines += entry["pip"] or []
            continue
        name, version = _ENTRY.findall(entry.strip())[0]
        if any(re.fullmatch(pattern, name.lower()) for pattern in names["supplied"]):
            supplied.append(entry)
        elif name.lower() in on_pypi and (specifier := _specifier(version)) is not None:
            found.lines.append(f"{on_pypi[name.lower()]}{specifier}")
        else:
            unknown.append(entry)
    if unknown:
        raise _refusal(file, unknown, found.lines)
    if supplied:
        found.notes.append(f"{file.name}: the job uses what the nodes have in place of {', '.join(supplied)}.")
    if declared.variables:
        found.notes.append(f"{file.name}: its variables are not set. Give them with --env.")
    return found


def _parse(file: Path) -> _File:
    try:
        declared = msgspec.convert(yaml.safe_load(user_text.read(str(file))), _File)
        if any(isinstance(entry, dict) and list(entry) != ["pip"] for entry in declared.dependencies):
            raise msgspec.ValidationError("only `pip` can have a list of its own")
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(
            f"{file} is not a conda environment: {' '.join(str(error).split())}.",
            "It needs `dependencies:`, with a list of packages. Correct it, or give a requirements file.",
        ) from None
    return declared


def _specifier(version: str) -> str | None:
    """None where pip has no way to say it. conda's name for a build, after a space or an `=`, means nothing to pip."""
    version = re.sub(r"\s*,\s*", ",", re.sub(r"(?<=[<>=])\s+", "", version))
    version = re.sub(r"(?<=[\w*])[= ][\w*.]+$", "", version)
    if version.strip("=") in ("", "*"):
        return ""
    if re.fullmatch(r"=\d[\d.]*|=*\d[\d.]*\*", version):  # `=1.2` means any 1.2.x
        return f"=={version.strip('=.*')}.*"
    version = re.sub(r"^=?(?=\d)", "==", version)
    try:
        return str(SpecifierSet(version))
    except InvalidSpecifier:
        return None


def _refusal(file: Path, unknown: list[str], lines: list[str]) -> InputError:
    fix = "Move each that the job needs under `- pip:`, by its name on PyPI, and delete the others."
    if lines and all(re.fullmatch(r"\w[^#@/]*", line) for line in lines):
        options = " ".join(f"--with {shlex.quote(line)}" for line in lines)
        fix += f"\nOr go on without them, with these options in place of the one that reads the file: {options}"
    return InputError(f"{file} has conda packages with no known counterpart for pip: {', '.join(unknown)}.", fix)
