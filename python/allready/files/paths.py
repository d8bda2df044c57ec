"""Where allready's own files are on the controller."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from allready.node.setup.environments import Wheel

PACKAGE = Path(__file__).resolve().parent.parent
COLLECTION = PACKAGE.parent / "ansible_collections/allready/cluster"


def cache() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def stored(wheel: "Wheel") -> Path:
    return cache() / "wheels" / wheel.sha256[:16] / wheel.file


def state() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "allready"
