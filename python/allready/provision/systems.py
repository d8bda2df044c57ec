"""The distributions on which allready installs system packages, and where those come from."""

from dataclasses import dataclass

from allready.config.settings import Settings
from allready.node.setup.packages.model import Sources
from allready.node.survey import System

SUPPORTED = "Ubuntu 22.04 and 24.04, Debian 12 and 13, and Rocky, Alma and RHEL 9, on x86_64 and aarch64"
# As NVIDIA's repositories call them.
_PROCESSORS = {"x86_64": "x86_64", "aarch64": "sbsa"}


@dataclass(frozen=True)
class Distribution:
    manager: str
    nvidia_name: str
    initramfs: tuple[str, ...]


_APT_INITRAMFS = ("update-initramfs", "-u", "-k", "all")
_EL9 = Distribution("dnf", "rhel9", ("dracut", "--force", "--regenerate-all"))
_KNOWN = {
    ("ubuntu", "22.04"): Distribution("apt", "ubuntu2204", _APT_INITRAMFS),
    ("ubuntu", "24.04"): Distribution("apt", "ubuntu2404", _APT_INITRAMFS),
    ("debian", "12"): Distribution("apt", "debian12", _APT_INITRAMFS),
    ("debian", "13"): Distribution("apt", "debian13", _APT_INITRAMFS),
    ("rocky", "9"): _EL9,
    ("almalinux", "9"): _EL9,
    ("rhel", "9"): _EL9,
}


def distribution(system: System) -> Distribution | None:
    version = system.version if system.id == "ubuntu" else system.version.partition(".")[0]
    return _KNOWN.get((system.id, version)) if system.arch in _PROCESSORS else None


def sources(system: System, settings: Settings, for_gpus: bool) -> Sources:
    known = distribution(system)
    if not known or not for_gpus:
        return Sources(proxy=settings.proxy)
    nvidia = f"{settings.nvidia_mirror.rstrip('/')}/{known.nvidia_name}/{_PROCESSORS[system.arch]}"
    return Sources(
        nvidia_url=nvidia if settings.driver_source in ("auto", "nvidia") else None,
        debian_non_free=system.id == "debian" and settings.driver_source in ("auto", "distribution"),
        proxy=settings.proxy,
    )
