"""No wrong result called success, and no lost work. These tests use only the commands, so that they outlast redesigns."""

import os
import sys
from dataclasses import replace

import pytest

from allready.lab import solo
from tests.commands import run
from tests.driving import BIN


@pytest.fixture
def site(cluster, tmp_path):
    """The shared lab, with commands typed in an empty project."""
    (project := tmp_path / "project").mkdir()
    return replace(cluster, directory=project)


@pytest.fixture
def launch_here(tmp_path):
    """On this machine, for what the lab's nodes lack. In namespaces, so that it sees no lab's Slurm, and may mount."""
    apart = ("unshare", "--mount", "--pid", "--fork", "--mount-proc")
    if os.geteuid() and run(*apart, "true").status:
        pytest.skip("this user may not make namespaces")
    (project := tmp_path / "project").mkdir()
    launch = (BIN / "allready", "launch", "--json", "-i", solo.write_inventory(tmp_path, sys.prefix, 1), "--no-check")
    return lambda command, prepare="true": run(
        *apart, "sh", "-c", f'{prepare} && "$@"', "sh", *launch, "--per-node", command, cwd=project
    )
