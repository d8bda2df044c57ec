"""No wrong result called success, and no lost work. These tests use only the commands, so that they outlast redesigns."""

from dataclasses import replace

import pytest


@pytest.fixture
def site(cluster, tmp_path):
    """The shared lab, with commands typed in an empty project."""
    (project := tmp_path / "project").mkdir()
    return replace(cluster, directory=project)
