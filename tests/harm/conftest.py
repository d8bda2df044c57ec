"""No wrong result called success, and no lost work. These tests use only the commands, so that they outlast redesigns."""

import sys
from dataclasses import replace

import pytest

from allready.lab import solo
from tests.driving import Site


@pytest.fixture
def site(cluster, tmp_path):
    """The shared lab, with commands typed in an empty project."""
    (project := tmp_path / "project").mkdir()
    return replace(cluster, directory=project)


@pytest.fixture
def local(tmp_path):
    """This machine as a node. Its tests must be `alone`, or it would take a lab's Slurm for its own."""
    (project := tmp_path / "project").mkdir()
    return Site(solo.write_inventory(tmp_path, sys.prefix, 1), directory=project)
