"""What a project says that it needs: in its lock file, its own metadata, or its requirements files."""

import os
import shlex
import tomllib
from pathlib import Path
from typing import Any

from allready.files import user_text
from allready.files.wheels import requirements, tools
from allready.files.wheels.requirements import Wanted
from allready.model.errors import InputError

_FOR_CONDA = ("environment.yml", "environment.yaml")
_NOT_READ = ("Pipfile", "pixi.toml", "conda-lock.yml", "poetry.lock")


def add(root: Path, beside_script: Path, wanted: Wanted) -> None:
    """In a repository of many examples, the script's own directory has the declarations."""
    places = [place for place in (beside_script, *beside_script.parents) if place.is_relative_to(root)] or [root]
    top = next((place for place in places if _declares(place)), None) or _without_pips_files(places, wanted) or root
    if _declares(top) and (environment := _first(places, _FOR_CONDA)):
        shown = shlex.quote(os.path.relpath(environment))
        wanted.notes.append(
            f"{shown} is not read by --with-project, which has found declarations for pip. "
            f"The option that reads it is --with-requirements {shown}"
        )
    settings = pyproject(top)
    if _is_a_package(top, settings):
        wanted.directories.setdefault(str(top), "")
    else:
        wanted.import_roots += [str(place) for place in (top / "src", top) if place.is_dir()]
        requirements.take(
            "\n".join(settings.get("project", {}).get("dependencies", [])),
            top / "pyproject.toml",
            wanted,
            wanted.requirements,
        )
    for index in settings.get("tool", {}).get("uv", {}).get("index", []):
        # PyTorch's own are chosen to suit the nodes.
        if "://" in index.get("url", "") and "download.pytorch.org" not in index["url"]:
            wanted.sources.append(f"--extra-index-url {index['url']}")
    if (top / "uv.lock").is_file():
        requirements.take(tools.locked(top), top / "uv.lock", wanted, wanted.requirements)
    else:
        files = (place / "requirements.txt" for place in places if place.is_relative_to(top))
        requirements.read([str(file) for file in files if file.is_file()], wanted)
    if top != root and _is_a_package(root, pyproject(root)):
        wanted.directories.setdefault(str(root), "")


def _without_pips_files(places: list[Path], wanted: Wanted) -> Path | None:
    """Reads a conda environment if there is one, and returns its directory."""
    if environment := _first(places, _FOR_CONDA):
        requirements.read([str(environment)], wanted)
        return environment.parent
    if other := _first(places, _NOT_READ):
        wanted.notes.append(f"{other.name} is not read. Name its packages with --with, or in a requirements.txt.")
    return None


def _first(places: list[Path], names: tuple[str, ...]) -> Path | None:
    return next((place / name for place in places for name in names if (place / name).is_file()), None)


def pyproject(directory: Path) -> dict[str, Any]:
    if not (file := directory / "pyproject.toml").is_file():
        return {}
    try:
        return tomllib.loads(user_text.read(str(file)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} cannot be read: {error}.", "Correct it.") from None


def _declares(directory: Path) -> bool:
    named = any((directory / name).is_file() for name in ("uv.lock", "setup.py", "requirements.txt"))
    return named or bool(pyproject(directory).keys() & {"project", "build-system"})


def _is_a_package(directory: Path, settings: dict[str, Any]) -> bool:
    """Many have a pyproject.toml only for their tools or their dependencies, and would not build."""
    if settings.get("tool", {}).get("uv", {}).get("package") is False:
        return False
    own = settings.get("project", {})
    return (directory / "setup.py").is_file() or "build-system" in settings or bool(own.keys() & {"scripts", "dynamic"})
