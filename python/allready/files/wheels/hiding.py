"""Keeps a job with its own torch from seeing what was compiled for the nodes'.

This file is copied among the job's packages, and a .pth file there calls it. So it runs on Python 3.9, by itself.
"""

from __future__ import annotations

import importlib.machinery
import os
import site
import sys
from collections.abc import Iterator
from typing import Any


def hide(distributions: list[str], modules: list[str]) -> None:
    """Only the environment's copies are hidden. The job's own, and the project's, are found as before."""
    places = tuple(os.path.join(place, "") for place in (*site.getsitepackages(), site.getusersitepackages()))
    usual = importlib.machinery.PathFinder

    # Libraries look for an optional package both by its module and by its metadata. Some find this class by its name.
    class PathFinder(importlib.machinery.PathFinder):
        @classmethod
        def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> Any:
            spec = usual.find_spec(fullname, path, target)
            return None if fullname in modules and spec and (spec.origin or "").startswith(places) else spec

        @staticmethod
        def find_distributions(*args: Any, **kwargs: Any) -> Iterator[Any]:
            if any(type(finder).__name__ == "MetadataPathFinder" for finder in sys.meta_path):
                return  # the backport, importlib_metadata, has taken over, and each package would be listed twice
            for found in usual.find_distributions(*args, **kwargs):
                in_the_environment = os.path.join(str(found.locate_file("")), "").startswith(places)
                if not (in_the_environment and found.metadata["Name"] in distributions):
                    yield found

    sys.meta_path[:] = [PathFinder if finder is usual else finder for finder in sys.meta_path]
