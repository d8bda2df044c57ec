"""Environments with torch's CUDA wheels, which are too large for every run. They are kept in .torches."""

import sys

from tests.commands import ROOT, run

KEPT = ROOT / ".torches"


def python_with(torch, python="3.11"):
    """3.11 is the Python of the lab's nodes."""
    environment = KEPT / f"{torch}-{python}"
    if not (environment / ".ready").exists():
        uv, env = (sys.executable, "-m", "uv"), {"UV_NATIVE_TLS": "1"}
        run(*uv, "venv", "--clear", "--python", python, environment, env=env).succeeded()
        # CUDA's headers, which the stand-in needs, are incomplete without the last.
        wanted = (f"torch=={torch}", "numpy", "nvidia-cuda-crt")
        run(*uv, "pip", "install", "--compile-bytecode", "--python", environment, *wanted, env=env).succeeded()
        (environment / ".ready").touch()
    return environment / "bin/python"
