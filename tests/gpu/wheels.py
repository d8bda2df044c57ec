"""`python -m tests.gpu.wheels DIRECTORY PYTHON` collects what installs allready on a machine without a network."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.commands import ROOT

MOST_BYTES = 50 * 10**6


def collect(directory, python, arch):
    """At the lock file's versions. hatchling comes too: the machine builds allready from the source as it is then."""
    shutil.rmtree(directory, ignore_errors=True)
    with tempfile.TemporaryDirectory() as work:
        Path(work, "build.in").write_text("hatchling")
        resolve = [sys.executable, "-m", "uv", "pip", "compile", "-q", ROOT / "pyproject.toml", f"{work}/build.in"]
        resolve += ["-c", ROOT / "requirements-dev.lock", "--python-version", python, "-o", f"{work}/pins.txt"]
        subprocess.run(resolve, check=True)
        tags = [f"--platform={tag}_{arch}" for tag in ("manylinux2014", *(f"manylinux_2_{n}" for n in range(17, 32)))]
        download = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--only-binary=:all:", *tags]
        subprocess.run([*download, "--python-version", python, "-r", f"{work}/pins.txt", "-d", directory], check=True)
    size = sum(wheel.stat().st_size for wheel in Path(directory).iterdir())
    if size > MOST_BYTES:
        sys.exit(f"The wheels take {size / 1e6:.0f} MB, which is more than {MOST_BYTES / 1e6:.0f}.")
    print(f"{directory} holds {size / 1e6:.0f} MB of wheels for Python {python} on {arch}.")


if __name__ == "__main__":
    collect(*sys.argv[1:3], sys.argv[3] if sys.argv[3:] else platform.machine())
