"""Where allready's own files are on the controller."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
COLLECTION = PACKAGE.parent / "ansible_collections/allready/cluster"


def cache() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def state() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "allready"
