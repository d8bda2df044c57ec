"""The watch, beside ordinary training and beside sound jobs that are awkward for it."""

import os
import re
import subprocess
import threading

import pytest

from tests.commands import ROOT
from tests.gpu.conftest import ONE_EACH
from tests.nccl import scenes

pytestmark = pytest.mark.gpu


def test_stuck_slow_missing_and_mismatched_ranks_are_named(machine, tmp_path):
    """One job goes through them in turn. A blocked network needs root to stage, and is left to the lab."""
    fault = tmp_path / "fault"
    fault.write_text("absent 1")
    options = ("--no-check", *ONE_EACH, "--env", f"FAULT_FILE={fault}", "--project", "tests/watch")
    command = [
        machine.programs / "allready",
        "launch",
        "-i",
        machine.inventory,
        *options,
        "tests/watch/train.py",
        "ddp",
        "1000000",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env={**os.environ, **machine.env}, cwd=ROOT, **pipes) as launch:
        watchdog = threading.Timer(200, launch.terminate)
        watchdog.start()

        def next_line(pattern):
            return next((found[0] for line in launch.stdout if (found := re.search(pattern, line))), None)

        try:
            assert next_line("warning: (?!port-exposed).*") == "warning: ranks-missing on b"
            fault.unlink()
            assert next_line("under way")
            for name, cause in (("loader", "rank-stuck"), ("slow", "slow-rank"), ("branch", "collective-mismatch")):
                fault.write_text(f"{name} 1")
                assert re.fullmatch(f"warning: {cause} on (a, )?b", next_line("warning: .*") or "")
                fault.unlink()
                assert name != "loader" or next_line("moves again")
        finally:
            watchdog.cancel()
            launch.terminate()
            launch.communicate()


@pytest.mark.parametrize("name", ["blocking-wait", "blocking-pipeline"])
def test_a_sound_job_gets_no_warning(machine, name):
    machine.play(name)


def test_the_watch_spoils_no_graphs_capture(machine):
    if not machine.gpus:
        pytest.skip("it is CUDA's")
    result = machine.allready("launch", "--no-check", *ONE_EACH, scenes.HERE / "captures.py").succeeded()
    assert "Waiting for it in call 2, all_reduce" in result.err
