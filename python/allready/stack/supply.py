"""Which drivers a list of packages amounts to. Names are never trusted to say the version."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from allready.node.setup.packages.model import FABRIC_MANAGER, Package, upstream
from allready.stack.catalogue import numbers
from allready.stack.machines import Driver

# The kernel module's package first, then what compute needs beside it, all at one version.
# {b} is the branch. Where several sets fit, the first is taken.
_SETS = {
    "open": (
        ("nvidia-dkms-{b}-server-open", "nvidia-headless-{b}-server-open", "nvidia-utils-{b}-server"),  # Ubuntu
        ("nvidia-dkms-{b}-open", "libnvidia-compute-{b}", "nvidia-utils-{b}"),  # Ubuntu, and NVIDIA's to 580
        ("nvidia-dkms-open", "libnvidia-compute"),  # NVIDIA's for Ubuntu, from 590
        ("nvidia-kernel-open-dkms", "nvidia-driver-cuda"),  # NVIDIA's for Debian
        ("nvidia-open-kernel-dkms", "nvidia-smi", "libcuda1"),  # Debian
        ("kmod-nvidia-open-dkms", "nvidia-driver-cuda"),  # NVIDIA's for EL9
    ),
    "proprietary": (
        ("nvidia-dkms-{b}-server", "nvidia-headless-{b}-server", "nvidia-utils-{b}-server"),
        ("nvidia-dkms-{b}", "libnvidia-compute-{b}", "nvidia-utils-{b}"),
        ("nvidia-kernel-dkms", "nvidia-driver-cuda"),
        ("nvidia-kernel-dkms", "nvidia-smi", "libcuda1"),
        ("kmod-nvidia-latest-dkms", "nvidia-driver-cuda"),
    ),
}
# From here on, the proprietary names only lead to the open modules.
_OPEN_ONLY_FROM = 615
_FABRIC_MANAGER = r"nvidia-fabric-?manager(-\d+)?"
_FABRIC_LIBRARY = r"libnvidia-fmdrv\d*"


@dataclass(frozen=True)
class Offer:
    driver: Driver
    packages: dict[str, str]


def offers(packages: list[Package], installed: Sequence[str] = ()) -> list[Offer]:
    """Ubuntu has each driver twice, with and without -server: stay with the kind that is `installed`."""
    desktop = any(re.fullmatch(r"nvidia-(utils|dkms)-\d+(-open)?", name) for name in installed)
    found = []
    for version in sorted({upstream(package.version) for package in packages}, key=numbers):
        if not re.fullmatch(r"\d{3,4}\.\d+(\.\d+)?", version):
            continue
        available, branch = at_version(packages, version), numbers(version)[0]
        for modules, sets in _SETS.items():
            named = (
                [name.format(b=branch) for name in names]
                for names in sorted(sets, key=lambda s: desktop and "server" in s[0])
            )
            complete = next((names for names in named if all(name in available for name in names)), None)
            if complete and (modules == "open" or branch < _OPEN_ONLY_FROM):
                found.append(Offer(Driver(version, modules), {name: available[name] for name in complete}))
    return found


def at_version(packages: list[Package], version: str) -> dict[str, str]:
    """The newest revision of each package that has this upstream version."""
    matching = [package for package in packages if upstream(package.version) == version and not package.stub]
    return {package.name: package.version for package in sorted(matching, key=lambda p: numbers(p.version))}


def stubs(packages: list[Package], version: str) -> list[Package]:
    return [package for package in packages if package.stub and upstream(package.version) == version]


def fabric_manager(packages: list[Package], version: str) -> dict[str, str]:
    """The one for this driver: at its very version, or from branch 620 any, beside a library at its version."""
    matching = at_version(packages, version)
    if names := sorted(name for name in matching if re.fullmatch(_FABRIC_MANAGER, name)):
        return {names[0]: matching[names[0]]}
    library = {name: full for name, full in matching.items() if re.fullmatch(_FABRIC_LIBRARY, name)}
    managers = [package.version for package in packages if package.name == FABRIC_MANAGER]
    return {FABRIC_MANAGER: max(managers, key=numbers), **library} if library and managers else {}


def toolkit(versions: list[str], cuda: str) -> str | None:
    """torch builds extensions with an nvcc of its own major version, and warns if the minor differs."""
    major, minor = numbers(cuda)
    same_major = [version for version in versions if numbers(version)[0] == major]
    return min(same_major, key=lambda version: (abs(numbers(version)[1] - minor), version), default=None)


def toolkits(packages: list[Package]) -> list[str]:
    return [".".join(p.name.split("-")[2:]) for p in packages if re.fullmatch(r"cuda-toolkit-\d+-\d+", p.name)]


def pythons(packages: list[Package]) -> list[str]:
    final = [package for package in packages if "~" not in package.version.partition("-")[0]]
    return sorted({p.name.removeprefix("python") for p in final if re.fullmatch(r"python3\.\d+", p.name)}, key=numbers)
