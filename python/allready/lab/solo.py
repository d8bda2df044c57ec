"""This machine as every node, over loopback: enough for launching and benchmarking, with no root."""

import platform
import sys
from pathlib import Path

import yaml

from allready.files import paths
from allready.files.wheels import cache
from allready.lab.host import LabError, say
from allready.lab.layout import TORCH
from allready.model.errors import Refusal
from allready.model.findings import Finding
from allready.model.lock import Platform
from allready.node.facts import environment as builder
from allready.node.facts.gpu import devices
from allready.node.facts.gpu.smi import Card
from allready.node.setup import environments
from allready.node.system import NodeError
from allready.stack import catalogue, reasons, solver
from allready.stack.catalogue import Build
from allready.stack.machines import Driver, Gpu, Machine

_REMEDIES = reasons.Remedies(lambda build: f"install {build} beside allready", "update this machine's driver")


def cards() -> list[Card]:
    """This machine's GPUs. Refuses where there is none to compute on."""
    found = devices.survey()
    if found.reading.cards:
        return found.reading.cards
    if not found.devices:
        raise LabError("This machine has no NVIDIA GPU.", "Leave out --gpu, for an all-reduce between CPUs.")
    evidence = f"This machine's GPU has no working driver. nvidia-smi: {found.reading.message}"
    raise Refusal(Finding("driver-missing", "error", [], evidence, "allready init localhost && allready provision"))


def environment(gpus: list[Card]) -> str:
    """One that is here already if its torch will do, else one in the user's cache."""
    if sys.platform != "linux":
        raise LabError("Nodes must run Linux, and this machine does not.", "Use it as the controller of real machines.")
    for path in (sys.prefix, builder.CURRENT):
        if (present := builder.inspect(path, verify=False)).torch and (present.cuda or not gpus):
            return path
    target = Platform("{}.{}".format(*sys.version_info), platform.machine(), platform.libc_ver()[1])
    wheels = cache.WheelCache("https://download.pytorch.org/whl", (), say, dry=False)
    build = build_for(gpus, target, lambda build: wheels.has(build, target))
    lock = wheels.lock(build, target, [])
    wheels.ensure(build, target, lock)
    assert lock.installer is not None
    root = paths.cache() / ("demo-gpu" if gpus else "demo")
    (root / "wheels").mkdir(parents=True, exist_ok=True)
    for wheel in (*lock.wheels, lock.installer):
        (root / "wheels" / wheel.file).unlink(missing_ok=True)
        (root / "wheels" / wheel.file).symlink_to(paths.stored(wheel))
    say(f"Installing {build} in {root} ...")
    try:
        environments.build(str(root), lock.identity(sys.executable), sys.executable, lock.wheels, lock.installer, "")
    except NodeError as error:
        raise LabError(str(error), f"Remove {root}, and try again.") from None
    return str(root / "env")


def build_for(gpus: list[Card], target: Platform, obtainable: reasons.Obtainable) -> Build:
    """The demo changes no driver, so torch must suit the one that runs."""
    if not gpus:
        cpu, *others = catalogue.requested(TORCH, None)
        return cpu if obtainable(cpu) else next(build for build in others if build.on_pypi)
    known = tuple(Gpu(card.name, catalogue.generation_of_capability(card.capability or "0.0")) for card in gpus)
    driver = Driver(gpus[0].driver, "open")
    question = solver.Question([Machine("this machine", known, (target.python,), target.glibc, driver, True, ())])
    if solution := solver.solve(question, obtainable):
        return solution.build
    raise Refusal(reasons.conflict(question, _REMEDIES, obtainable))


def write_inventory(directory: Path, env: str, count: int, device: str = "cpu") -> Path:
    variables = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "allready_env": env,
        "allready_interface": "lo",
        "allready_rdma": "off",
        "allready_device": device,
    }
    hosts = {f"local{number}": None for number in range(1, count + 1)}
    inventory = directory / "inventory.yml"
    inventory.write_text(yaml.safe_dump({"cluster": {"hosts": hosts, "vars": variables}}, sort_keys=False))
    return inventory
