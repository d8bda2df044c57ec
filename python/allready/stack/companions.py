"""Which releases and builds of torchvision, torchaudio and torchcodec load beside a torch."""

import re
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from allready.stack import catalogue
from allready.stack.catalogue import CompanionBuild, numbers

NAMES = ("torchvision", "torchaudio", "torchcodec")


def label(version: str) -> str:
    """The build that a version names as PyTorch's indexes do, such as cu128; otherwise empty."""
    local = version.partition("+")[2]
    return local if re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", local) else ""


def is_private(version: str) -> bool:
    """Whether someone other than PyTorch has built it, as for NVIDIA's images."""
    return Version(version).is_prerelease or ("+" in version and not label(version))


@dataclass(frozen=True)
class Torch:
    version: str
    arch: str

    @property
    def _series(self) -> tuple[int, ...]:
        return numbers(self.version)[:2]

    def releases(self, name: str) -> str:
        """A specifier. Of a torch that is older than the catalogue, only what its companions declare is known."""
        rows = catalogue.load().companions
        earlier = [series for series in rows if numbers(series) <= self._series]
        return rows[max(earlier, key=numbers)].releases[name] if earlier else ""

    def takes(self, name: str, version: str) -> bool:
        if not SpecifierSet(self.releases(name)).contains(version, prereleases=True):
            return False
        build = _build_of(name, version)
        own, theirs = label(self.version) or self._on_pypi(), label(version) or build.pypi or self._on_pypi()
        if theirs in ("cpu", own):
            return True
        if not (own.startswith("cu") and theirs.startswith("cu")):
            return not label(version)  # PyPI's is all that some sites have, and it cannot clash with another CUDA
        return not build.same_minor and own[:-1] == theirs[:-1]

    def _on_pypi(self) -> str:
        if self.arch != "x86_64" and self._series < (2, 11):  # until then, PyPI's wheels for Arm had no CUDA
            return "cpu"
        there = [build for build in catalogue.builds() if build.on_pypi]
        return next((build for build in there if numbers(build.torch)[:2] <= self._series), there[-1]).variant


def _build_of(name: str, version: str) -> CompanionBuild:
    for row in catalogue.load().companion_builds:
        if row.name == name and SpecifierSet(row.releases).contains(version, prereleases=True):
            return row
    return CompanionBuild(name, "", [])
