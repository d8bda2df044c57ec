"""Makes an installed project run from the job's own copy of its files, so that an edit needs no new install."""

import shutil
import zipfile
from collections import Counter
from pathlib import Path

from allready.files.wheels.builds import Source


def separate(wheel: Path, source: Source, tree: Path, made: Path) -> tuple[list[Path], bool]:
    """Takes the wheel's modules out of `tree`. What its build added to them goes to `made`, laid out as the source is.

    Returns the directories to import from, and whether some module has no counterpart there, and so stays a copy.
    """
    with zipfile.ZipFile(wheel) as archive:
        names = [Path(name) for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not name.parts[0].endswith((".dist-info", ".data"))]
    directory, own = source.directory, dict[str, list[Path]]()
    for path in source.files:
        own.setdefault(path.name, []).append(path.relative_to(directory))
    roots, copied = [], False
    for top in dict.fromkeys(name.parts[0] for name in names):
        files = [name for name in names if name.parts[0] == top]
        homes = Counter(
            path.parents[len(name.parts) - 1]
            for name in files
            for path in own.get(name.name, [])
            if path.parts[-len(name.parts) :] == name.parts
        )
        if not homes:
            copied = copied or any(name.suffix == ".py" for name in files)
            continue
        home = max(homes, key=lambda place: (homes[place], -len(place.parts)))
        roots.append(directory / home)
        for name in (name for name in files if home / name not in own.get(name.name, [])):
            (made / home / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(tree / name, made / home / name)
        for name in files:
            (tree / name).unlink()
        # An empty directory would pass for a package. A namespace that others share stays.
        for parent in sorted({parent for name in files for parent in name.parents[:-1]}, reverse=True):
            if not any((tree / parent).iterdir()):
                (tree / parent).rmdir()
    return list(dict.fromkeys(roots)) or [directory], copied
