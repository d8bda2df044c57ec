"""The torch build for the cluster, and the pinned environment that each node gets."""

from collections import Counter
from dataclasses import dataclass

from allready.model.cluster import Cluster
from allready.model.errors import InputError
from allready.model.lock import Lock, Platform
from allready.model.state import Stack
from allready.node.environment import Wheel
from allready.stack.catalogue import Build, numbers
from allready.stack.machines import Machine
from allready.wheels.cache import WheelCache


@dataclass(frozen=True)
class EnvironmentStep:
    identity: str
    python: str
    pins: list[str]
    wheels: list[Wheel]
    installer: Wheel | None


def pin(cluster: Cluster) -> tuple[str | None, str | None]:
    """The torch version and variant that are not the solver's to choose."""
    settings, earlier = cluster.shared, cluster.state.stack
    if settings.env and settings.runtime == "native":
        theirs = next((s.environment for s in cluster.surveys.values() if s.environment.torch), None)
        if not theirs or not theirs.torch or numbers(theirs.torch) < (2, 4):
            return None, None
        version = ".".join(map(str, numbers(theirs.torch)[:3]))
        return version, f"cu{theirs.cuda.replace('.', '')}" if theirs.cuda else "cpu"
    version, _, local = (settings.torch or "").partition("+")
    if local and settings.variant not in (None, local):
        raise InputError(f"allready_torch says {local}, but allready_variant says {settings.variant}.", "Drop one.")
    variant = settings.variant or local or None
    if earlier and numbers(earlier.torch)[: len(numbers(version))] == numbers(version):
        return earlier.torch, variant or earlier.variant
    return version or None, variant


class Environments:
    def __init__(self, cluster: Cluster, machines: list[Machine], house: WheelCache) -> None:
        self._cluster = cluster
        self._machines = machines
        self.house = house

    def obtainable(self, build: Build) -> bool:
        locked = self._earlier_locks(build)
        return all(str(t) in locked or self.house.has(build, t) for t in set(self.platforms(build).values()))

    def platforms(self, build: Build) -> dict[str, Platform]:
        """Each node's Python: one that it has before one to install, and one that most nodes share."""
        common = Counter(version for machine in self._machines for version in machine.pythons)
        locked = self._cluster.state.stack.locks if self._cluster.state.stack else {}
        found = {}
        for machine in self._machines:
            system = self._cluster.surveys[machine.name].system
            options = [Platform(v, system.arch, system.glibc) for v in machine.pythons if build.takes_python(v)]
            present = self.pythons(machine.name)
            ranked = {t: (t.python in present, str(t) in locked, common[t.python], numbers(t.python)) for t in options}
            found[machine.name] = max(ranked, key=ranked.__getitem__)
        return found

    def pythons(self, node: str) -> dict[str, str]:
        setup = self._cluster.surveys[node].setup
        return setup.pythons if setup else {}

    def stack(self, build: Build) -> Stack:
        """Pins once made are kept, for any controller; a further platform gets the same versions where it can."""
        earlier = self._cluster.state.stack
        locks = dict(self._earlier_locks(build))
        for platform in sorted(set(self.platforms(build).values()), key=lambda platform: numbers(platform.python)):
            if str(platform) not in locks:
                guides: list[Lock] = [*locks.values(), *(earlier.locks.values() if earlier else ())]
                locks[str(platform)] = self.house.lock(build, platform, guides[0].pins if guides else [])
        return Stack(build.torch, build.variant, list(self._cluster.shared.packages), locks)

    def steps(self, build: Build, stack: Stack, nodes: list[str]) -> dict[str, EnvironmentStep]:
        """For those of `nodes` whose environment is absent, different or damaged."""
        platforms, steps = self.platforms(build), {}
        for node in nodes:
            platform = platforms[node]
            lock, python = (
                stack.locks[str(platform)],
                self.pythons(node).get(platform.python, f"/usr/bin/python{platform.python}"),
            )
            if self._cluster.surveys[node].environment.id != lock.identity(python):
                steps[node] = EnvironmentStep(lock.identity(python), python, lock.pins, lock.wheels, lock.installer)
        for platform in {platforms[node] for node in steps}:
            self.house.ensure(build, platform, stack.locks[str(platform)])
        return steps

    def _earlier_locks(self, build: Build) -> dict[str, Lock]:
        earlier = self._cluster.state.stack
        wanted = (build.torch, build.variant, list(self._cluster.shared.packages))
        return earlier.locks if earlier and (earlier.torch, earlier.variant, earlier.packages) == wanted else {}
