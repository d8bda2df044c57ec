"""Which versions a job gets: those that pip would choose, beside the nodes' torch or with one of its own."""

import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from allready.files.wheels import builds, tools
from allready.files.wheels.requirements import Wanted
from allready.model.errors import InputError
from allready.node.run.installed import Installed

# torch, and what is built to go with it.
_FIXED = re.compile(r"torch|(pytorch-)?triton|nvidia-(cu(?!tlass|dnn-front)|nccl|nv).*|cuda-(bindings|toolkit)")
_FOR_ONE_TORCH = ("torchvision", "torchaudio", "torchcodec")


class OtherTorch(Exception):
    """The packages want another torch than the nodes have. With the reason."""


def name_of(pin: str) -> str:
    return canonicalize_name(re.split(r"[ =\[<>~!;@]", pin)[0])


@dataclass
class Chooser:
    wanted: Wanted
    base: Installed
    terms: tools.Terms
    torch_index: str
    workshop: builds.Workshop
    work: Path
    preferred: list[str]
    """What other nodes have got."""
    built: dict[str, str] = field(default_factory=dict)
    """Wheels of packages whose needs only a build on a node could tell, by name."""

    def __post_init__(self) -> None:
        self.have: dict[str, str] = {canonicalize_name(name): version for name, version in self.base.packages.items()}
        self._fixed = [self._stand_in(name, version) for name, version in self.have.items() if _FIXED.fullmatch(name)]
        # A lock file pins CUDA's libraries for its own torch. Whichever torch the job gets brings its own.
        lines = self.wanted.requirements
        self._lines = [
            line for line in lines if name_of(line) == "torch" or not ("==" in line and _FIXED.fullmatch(name_of(line)))
        ]

    def choose(self, torch: str | None, own_build: Callable[[str], tuple[str, str | None]]) -> list[str]:
        """Pins for what the nodes lack. `own_build` gives the build of a release that suits them, and its index."""
        pins = self._newest_beside_the_nodes_torch()
        try:
            if torch != "cluster":
                self._resolve([*self._lines, *self._fixed], constraints=[pin for pin in pins if "==" in pin])
        except tools.NoSolution as reason:
            if torch != "own":
                raise OtherTorch(str(reason)) from None
            return self._with_its_own_torch(own_build)
        return [pin for pin in pins if pin not in self._fixed and not self._has(pin)]

    def _newest_beside_the_nodes_torch(self) -> list[str]:
        """Whatever they ask of torch. Otherwise the resolver would go back through old releases until one fits."""
        lines = [*self._lines, *self._fixed]
        pins = self._solution(lines, self._fixed)
        if not (companions := [name_of(pin) for pin in pins if name_of(pin) in _FOR_ONE_TORCH]):
            return pins
        # These come in a build for each of torch's, and only PyTorch's own index has them all.
        self._use_index(self.have.get("torch", "").partition("+")[2])
        return self._solution(lines, [*self._fixed, *self._matching(companions)])

    def _matching(self, companions: list[str]) -> list[str]:
        return [pin for pin in self._solution([*companions, *self._fixed], []) if name_of(pin) in companions]

    def _with_its_own_torch(self, own_build: Callable[[str], tuple[str, str | None]]) -> list[str]:
        self.terms = replace(self.terms, index=None)
        self._use_index("".join(re.findall(r"(?m)^torch *==[\d.]+\+(\w+)", "\n".join(self._lines))[:1]))
        self.have = {
            name: version
            for name, version in self.have.items()
            if not (_FIXED.fullmatch(name) or name in _FOR_ONE_TORCH)
        }
        pins = self._solution(self._lines, [])
        if asked := next((pin.partition("==")[2] for pin in pins if pin.startswith("torch==")), None):
            version, index = own_build(asked)
            if version != asked:
                self.terms = replace(self.terms, index=index)
                pins = self._solution(self._lines, [f"torch==={version}"])
        return [pin for pin in pins if not self._has(pin)]

    def _use_index(self, variant: str) -> None:
        own, platform = f"{self.torch_index.rstrip('/')}/{variant}", self.terms.platform
        if variant and tools.torch_versions(platform, own) - tools.torch_versions(platform, None):
            self.terms = replace(self.terms, index=own)

    def _has(self, pin: str) -> bool:
        return pin == f"{name_of(pin)}=={self.have.get(name_of(pin))}" or (
            name_of(pin) in self.have and bool(_FIXED.fullmatch(name_of(pin)))
        )

    def _solution(self, lines: list[str], overrides: list[str]) -> list[str]:
        try:
            return self._resolve(lines, overrides)
        except tools.NoSolution as reason:
            raise InputError(
                f"No set of versions fits the job's packages: {reason}", "Correct --with, or the requirements."
            ) from None

    def _resolve(
        self, lines: list[str], overrides: list[str] | None = None, constraints: list[str] | None = None
    ) -> list[str]:
        liked = {name: f"{name}=={version}" for name, version in self.have.items() if not _FIXED.fullmatch(name)}
        preferred = list((liked | {name_of(pin): pin for pin in self.preferred if "==" in pin}).values())
        limits = [*self.wanted.constraints, *(constraints or [])]
        while True:
            try:
                return tools.resolve(lines, self.terms, preferred, limits, [*(overrides or []), *self.built.values()])
            except tools.NotBuilt as failed:
                self._build_on_a_node(failed)

    def _build_on_a_node(self, failed: tools.NotBuilt) -> None:
        """Its setup.py may import torch, which this machine need not have."""
        name = name_of(failed.package)
        if name in self.built or not re.search("==| @ ", failed.package) or "Git operation failed" in failed.said:
            raise builds.failure(tools.without_passwords(failed.package), "", failed.said)
        try:
            origin = tools.origins([failed.package], self.terms, unbuilt=name)[name]
        except tools.NotBuilt:
            raise builds.failure(name, "", failed.said) from None
        wheel = self.workshop.wheel(name, repr(origin), lambda place: builds.fetch(origin, place))
        self.built[name] = f"{name} @ {wheel.as_uri()}"

    def _stand_in(self, name: str, version: str) -> str:
        """A wheel of nothing but its name, so that the resolver knows of the nodes' torch with no index that has it."""
        needs = [
            need for need in self.base.torch_needs if name == "torch" and not re.match(r"nvidia|cuda|\S*triton", need)
        ]
        stem = f"{name.replace('-', '_')}-{version}"
        with zipfile.ZipFile(file := self.work / f"{stem}-py3-none-any.whl", "w") as wheel:
            lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, *(f"Requires-Dist: {n}" for n in needs)]))
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        return f"{name} @ {file.as_uri()}"
