"""This machine as a cluster, for a Python that has only torch and pytest."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.commands import ROOT, run
from tests.nccl import scenes

ONE_EACH = ("--nproc-per-node", "1")
# SIGTERM makes a launch stop its job, so one that hangs leaves the GPU free for the next test.
_BOUNDED = ("timeout", "--verbose", "--foreground", "--kill-after=20")


def pytest_runtest_logreport(report):
    """At once: a borrowed machine may be taken back before pytest's summary."""
    if report.failed:
        print(f"\n{report.nodeid} failed:\n{report.longreprtext}", flush=True)


@dataclass
class Machine:
    programs: Path
    inventory: Path
    env: dict[str, str]
    gpus: int
    """0 where the suite was asked to run on the CPU."""

    @property
    def backend(self):
        return "nccl" if self.gpus else "gloo"

    def offline(self, *arguments, **options):
        env = {**self.env, **options.pop("env", {})}
        return run(*_BOUNDED, options.pop("seconds", 120), self.programs / "allready", *arguments, env=env, **options)

    def allready(self, command, *arguments, **options):
        return self.offline(command, "--json", "-i", self.inventory, *arguments, **options)

    def play(self, name):
        if not self.gpus:
            pytest.skip("they are NCCL's")
        scene = {**scenes.FAULTS, **scenes.SOUND}[name]
        options = (
            "--no-check",
            *ONE_EACH,
            "--stall-timeout=20",
            *(f"--env={n}={value}" for n, value in scene.env.items()),
        )
        result = self.allready(
            "launch", *options, scenes.SCRIPT, scene.argument, 100 if name == "slow" else scene.steps
        )
        assert [cause for cause, _ in result.about_the_job] == [scene.cause] * bool(scene.cause), result.text
        watched = result.err.partition("\nerror: ")[0].partition("] finished")[0]
        scene.check("\n".join(line for line in watched.splitlines() if line.startswith("[")))

    def playbook(self, *arguments):
        return run(*_BOUNDED, 120, self.programs / "ansible-playbook", "-i", self.inventory, *arguments, env=self.env)


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    home = tmp_path_factory.mktemp("machine")
    gpus = 0 if os.environ.get("DEVICE") == "cpu" else _count_gpus()
    variables = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "allready_env": sys.prefix,
        "allready_interface": "lo",
        "allready_rdma": "off",
        "allready_device": "auto" if gpus else "cpu",
    }
    # Two nodes that are one machine: allready gives each an NCCL_HOSTID, so they can share a GPU.
    (home / "hosts.yml").write_text(json.dumps({"cluster": {"hosts": {"a": None, "b": None}, "vars": variables}}))
    env = {"XDG_STATE_HOME": str(home / "state"), "XDG_CACHE_HOME": str(home / "cache"), "ANSIBLE_HOME": str(home)}
    return Machine(_install(home / "venv"), home / "hosts.yml", env, gpus)


def _count_gpus():
    """In a process of its own: a context here would make the GPUs look busy."""
    asked = run(sys.executable, "-c", "import torch; print(torch.__version__, torch.cuda.device_count())").succeeded()
    version, count = asked.out.split()
    if count == "0":
        pytest.exit(f"torch {version} sees no GPU here. To try the suite on the CPU: make test-gpu DEVICE=cpu", 1)
    return int(count)


def _install(venv):
    """From the collected wheels, and as a user would install it: apart from the jobs' environment."""
    wheels = Path(os.environ.get("WHEELS") or ROOT / ".wheels").absolute()
    pip = next(wheels.glob("pip-*.whl"), None)
    if not pip:
        pytest.exit(
            f"{wheels} has no wheels. Where there is a network, run `make gpu-wheels`, and bring them along.", 1
        )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    offline = ["--isolated", "install", "-q", "--no-index", "--no-cache-dir", "--find-links", wheels]
    run(venv / "bin/python", pip / "pip", *offline, ROOT, env={"PIP_CONFIG_FILE": os.devnull}).succeeded()
    return venv / "bin"
