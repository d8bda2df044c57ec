"""Prints, as one JSON line, which torch a job would import and whether it can use the GPUs."""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any


def facts() -> dict[str, Any]:
    import torch

    found: dict[str, Any] = {"version": torch.__version__, "path": os.path.dirname(torch.__file__), "gpus": []}
    if torch.version.cuda is None or os.environ.get("ALLREADY_GPUS") == "0":
        return {**found, "cuda": torch.version.cuda}
    found.update(cuda=torch.version.cuda, nccl=".".join(map(str, torch.cuda.nccl.version())))
    try:
        torch.cuda.init()
    except Exception as error:
        return {**found, "cuda_error": str(error)[:500]}
    for index in range(torch.cuda.device_count()):
        gpu: dict[str, Any] = {"name": torch.cuda.get_device_name(index)}
        try:
            # is_available() stays true for a GPU that the build has no kernels for; running one does not.
            if (torch.ones(8, device=index) * 2).sum().item() != 16:
                gpu["error"] = "a test kernel gave a wrong result"
        except Exception as error:
            gpu["error"] = str(error).partition("\n")[0][:300]
        found["gpus"].append({**gpu, "lanes": lanes(index)})
    # Triton has no kernels for older cards, and torch does not ask it for any.
    recent = [
        n for n, gpu in enumerate(found["gpus"]) if "error" not in gpu and torch.cuda.get_device_capability(n)[0] > 6
    ]
    if recent and importlib.util.find_spec("triton"):
        torch.cuda.set_device(max(recent, key=torch.cuda.get_device_capability))
        found["triton_error"] = triton_error("cuda")
        found["compiler_error"] = compiler_error() if found["triton_error"] else None
    return found


def lanes(index: int) -> int:
    """Just after a kernel, since a GPU at rest may give up some."""
    try:
        with open(f"/sys/bus/pci/devices/{os.environ['ALLREADY_BUSES'].split(',')[index]}/current_link_width") as file:
            return int(file.read())
    except (LookupError, OSError, ValueError):
        return 0


def triton_error(device: str) -> str | None:
    # With a cache of its own: the user's could hide the fault, and a check leaves nothing behind.
    with tempfile.TemporaryDirectory(dir=os.path.dirname(os.path.abspath(__file__))) as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        try:
            importlib.import_module("triton_trial").run(device)
        except Exception as error:
            return f"{type(error).__name__}: {error}"[:400]
    return None


def compiler_error() -> str | None:
    """Why a module for this Python cannot be compiled, in the way that Triton goes about it."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not compiler:
        return "there is no C compiler"
    command = [compiler, "-xc", "-fsyntax-only", f"-I{sysconfig.get_paths('posix_prefix')['include']}", "-"]
    try:
        done = subprocess.run(command, input="#include <Python.h>", capture_output=True, text=True)
    except OSError as error:
        return f"{compiler}: {error.strerror}"
    complaints = [line.partition("error: ")[2] for line in done.stderr.splitlines() if "error: " in line]
    return next(iter(complaints), f"{compiler} failed") if done.returncode else None


def transfer() -> dict[str, Any]:
    """An all-reduce over this node's GPUs. Faulty peer-to-peer copies hang, or quietly deliver zeros."""
    import torch
    import torch.cuda.nccl

    count = torch.cuda.device_count()
    tensors = [torch.full((1 << 20,), index + 1.0, device=index) for index in range(count)]
    torch.cuda.nccl.all_reduce(tensors)
    right = all(bool((tensor == count * (count + 1) / 2).all()) for tensor in tensors)
    return {} if right else {"error": "the values that arrived were wrong"}


if __name__ == "__main__":
    print(json.dumps(transfer() if sys.argv[1:] == ["transfer"] else facts()))
