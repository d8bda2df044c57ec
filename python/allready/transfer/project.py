"""The user's code: which directory travels to the nodes, and what runs there."""

import os
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pathspec

from allready.config.request import Request
from allready.model.errors import InputError

MAX_BYTES = 200 * 2**20
MAX_FILES = 20_000
_NEVER = (".git", "__pycache__")
_ROOT_MARKS = (".git", "pyproject.toml")

Rules = tuple[tuple[Path, pathspec.GitIgnoreSpec], ...]


@dataclass(frozen=True)
class Project:
    root: Path
    script: Path | None = None
    command: tuple[str, ...] = ()
    workdir: str = "work"


def locate(request: Request) -> Project:
    """The job starts in the nodes' copy of the directory where the user stands, so relative paths hold."""
    here, name = Path.cwd(), request.script or ""
    given = Path(os.path.abspath(os.path.expanduser(request.project))) if request.project else None
    if request.script_is_module and not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is not a module's name.", "Give one such as package.train, or leave out -m.")
    if request.shared:
        entry = ("-m", name) if request.script_is_module else (os.path.join(".", name),)
        return Project(given or here, None, (*entry, *request.script_args), str(given or here))
    script = None if request.script_is_module else Path(os.path.abspath(os.path.expanduser(name)))
    if script and not script.is_file():
        raise InputError(f"There is no script {script}.", "Give the path of a Python file on this machine.")
    root = given or _root_of(script.parent if script else here)
    if not root.is_dir() or (script and root not in script.parents):
        raise InputError(f"{root} is not a directory that holds {name}.", "Correct --project.")
    start = here if here.is_relative_to(root) else root
    entry = (os.path.join(".", os.path.relpath(script, start)),) if script else ("-m", name)
    return Project(root, script, (*entry, *request.script_args), str("work" / start.relative_to(root)))


def pack(project: Project, directory: Path) -> Path:
    paths = {*files(project.root), *filter(None, [project.script])}
    packed = directory / "project.tar"
    with tarfile.open(packed, "w", dereference=True) as archive:
        for path in sorted(paths):
            try:
                archive.add(path, str(path.relative_to(project.root)), recursive=False)
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}.", "List it in .gitignore.") from None
    return packed


def files(root: Path) -> list[Path]:
    """Stops at the first file past the limit, so that a data set is refused without being walked."""
    found: dict[Path, int] = {}
    total = 0
    for path in _walk(root, ()):
        found[path] = path.stat().st_size
        total += found[path]
        if total > MAX_BYTES or len(found) > MAX_FILES:
            largest = max(found, key=found.__getitem__).relative_to(root)
            raise InputError(
                f"The project {root} holds more than {MAX_BYTES >> 20} MiB or {MAX_FILES} files, "
                f"such as {largest if total > MAX_BYTES else path.relative_to(root)}.",
                "List data and outputs in .gitignore, name a smaller directory with --project, or use --shared.",
            )
    return list(found)


def _root_of(directory: Path) -> Path:
    """The enclosing repository, unless that is someone's whole home directory."""
    for candidate in (directory, *directory.parents):
        if candidate == Path.home() or candidate in Path.home().parents:
            break
        if any((candidate / mark).exists() for mark in _ROOT_MARKS):
            return candidate
    return directory


def _walk(directory: Path, rules: Rules) -> Iterator[Path]:
    if (ignore := directory / ".gitignore").is_file():
        rules = (
            (directory, pathspec.GitIgnoreSpec.from_lines(ignore.read_text("utf-8-sig", "replace").splitlines())),
            *rules,
        )
    try:
        children = sorted(directory.iterdir())
    except OSError as error:
        raise InputError(f"{directory} cannot be read: {error.strerror}.", "List it in .gitignore.") from None
    for path in children:
        if path.name in _NEVER or _ignored(path, rules):
            continue
        if path.is_file():
            yield path
        # A link to a directory is nearly always a data set, and an environment is for this machine alone.
        elif (
            path.is_dir()
            and not path.is_symlink()
            and not any((path / m).exists() for m in ("pyvenv.cfg", "conda-meta"))
        ):
            yield from _walk(path, rules)


def _ignored(path: Path, rules: Rules) -> bool:
    """The nearest .gitignore that has an opinion decides."""
    for base, spec in rules:
        verdict = spec.check_file(f"{path.relative_to(base)}{'/' if path.is_dir() else ''}").include
        if verdict is not None:
            return verdict
    return False
