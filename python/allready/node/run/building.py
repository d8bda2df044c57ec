"""Building a wheel with the Python that would run a job, natively or in its image."""

from __future__ import annotations

import glob
import inspect
import json
import os
import re
import shutil
import tempfile
from pathlib import PurePath

from .. import local
from ..system import NodeError, must, read, run
from . import records, runtimes
from .inside import nvcc
from .records import Container

_HOURS = 6 * 3600
# The peak of one nvcc on flash-attn, by that project's own estimate.
_BYTES_A_COMPILER = 9 << 30
_PROGRAM = """
import functools, importlib, json, os, site, sys
top, backend, ours, nvcc, *backend_path = sys.argv[1:]
os.nice(19)
os.environ.update(json.loads(ours))
# The job's own come in a file, since they may hold keys.
with open(f"{top}/variables.json") as file:
    os.environ.update(own := json.load(file))
tools = f"{top}/tools"
sys.path[:1] = [*map(os.path.abspath, backend_path), tools]
site.addsitedir(tools)
os.environ.update(PYTHONPATH=tools, PATH=f"{tools}/bin:{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
if "CUDA_HOME" not in own:
    exec(nvcc, names := {})
    os.environ.update(names["variables"](os.environ))
module, _, inner = backend.partition(":")
functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module)).build_wheel(top)
"""


def begin(shared: bool) -> str:
    """`shared` is for a build that another node is to do."""
    if shared:
        os.makedirs(_shared_place(), 0o700, exist_ok=True)
    return tempfile.mkdtemp(dir=_shared_place() if shared else local.directory("builds", lasting=False))


def _shared_place() -> str:
    return os.path.join(os.path.dirname(records.jobs_root()), "builds")


def receive(directory: str, data: bytes) -> None:
    """Adds a piece to all.tar."""
    with open(f"{directory}/all.tar", "ab") as file:
        file.write(data)


def build(
    directory: str, python: str, container: Container | None, backend: str, backend_path: list[str], gpus: list[str]
) -> str:
    """From all.tar in `directory`. `gpus` are compute capabilities. Returns the wheel's path."""
    must("tar", "-xf", f"{directory}/all.tar", "-C", directory, seconds=_HOURS)
    command = [python, "-c", _PROGRAM, directory, backend, json.dumps(_variables(gpus))]
    command += [inspect.getsource(nvcc), *backend_path]
    # A build's last words may be in either stream.
    command = ["sh", "-c", 'cd "$0" && exec "$@" 2>&1', f"{directory}/source", *command]
    done = run(*runtimes.of(container).command(directory, command), seconds=_HOURS)
    if done.status or not (wheels := glob.glob(f"{glob.escape(directory)}/*.whl")):
        raise NodeError((done.out + done.err)[-8000:])
    return wheels[0]


def _variables(gpus: list[str]) -> dict[str, str]:
    # flash-attn has a list of its own, with one entry for each major capability from 8.
    majors = sorted({int(gpu.partition(".")[0]) for gpu in gpus})
    variables = {
        "TORCH_CUDA_ARCH_LIST": ";".join(gpus),
        "FLASH_ATTN_CUDA_ARCHS": ";".join(f"{major}0" for major in majors if major >= 8),
        "MAX_JOBS": os.environ.get("MAX_JOBS") or str(_compilers()),
    }
    return {name: value for name, value in variables.items() if value}


def _compilers() -> int:
    """Left alone, most builds start one for each core, whatever the memory. Half the cores stay for others."""
    memory = [int(kib) * 1024 for kib in re.findall(r"MemAvailable:\s*(\d+)", read("/proc/meminfo"))]
    for group in map(PurePath, re.findall(r"(?m)^0::/(.*)", read("/proc/self/cgroup"))):  # Slurm may grant less
        limits = (read(f"/sys/fs/cgroup/{place}/memory.max") for place in (group, *group.parents))
        memory += [int(limit) for limit in limits if limit.isdigit()]
    return max(1, min(len(os.sched_getaffinity(0)) // 2, min(memory, default=0) // _BYTES_A_COMPILER))


def end(directory: str, container: Container | None) -> None:
    runtimes.of(container).clean_up(directory)
    if os.path.dirname(directory) == _shared_place() or os.path.dirname(directory) == local.directory("builds", False):
        shutil.rmtree(directory, ignore_errors=True)
