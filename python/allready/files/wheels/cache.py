"""The controller's cache of wheels and locks. All of it can be deleted at any time."""

import fcntl
import hashlib
import importlib.metadata
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name, parse_wheel_filename

from allready.files import paths
from allready.files.paths import stored
from allready.files.wheels import fitting, own, tools
from allready.model.errors import InputError, Refusal
from allready.model.findings import Finding
from allready.model.lock import Lock, Platform
from allready.model.wording import counted
from allready.node.setup.environments import Wheel
from allready.node.system import sha256
from allready.stack.catalogue import Build, numbers
from allready.stack.companions import Torch

# torch runs without numpy, but warns at every start.
_ALWAYS = ("numpy",)


class WheelCache:
    def __init__(self, torch_index: str, packages: tuple[str, ...], say: Callable[[str], None], dry: bool) -> None:
        self._torch_index = torch_index.rstrip("/")
        self._packages = packages
        self._say = say
        self._dry = dry
        self._listed: dict[tuple[Platform, str | None], set[str]] = {}

    def has(self, build: Build, platform: Platform) -> bool:
        return self._lock_file(build, platform).exists() or self.locate(build, platform) is not None

    def lock(self, build: Build, platform: Platform, preferred: list[str]) -> Lock:
        cached = self._cached_lock(build, platform)
        torch = Torch(f"{build.torch}+{build.variant}", platform.arch)
        if cached and cached.whole and _agree(cached.pins, preferred) and not fitting.misfits(cached.pins, torch):
            return cached
        version, index = self.locate(build, platform) or (f"{build.torch}+{build.variant}", self._index(build))
        self._say(f"Resolving torch {version} for {platform} ...")
        wanted = [f"torch==={version}", *_ALWAYS, *self._packages]
        try:
            pins = fitting.resolve(
                lambda limits: tools.resolve(wanted, tools.Terms(platform, index), preferred, limits), torch
            )
        except tools.NoSolution as reason:
            fix = "Correct allready_packages or allready_torch. Every package needs a wheel for the nodes."
            raise InputError(f"No set of wheels fits {', '.join(wanted)} on {platform}: {reason}", fix) from None
        if build.cuda and "+" not in version and not any(pin.startswith(("nvidia-", "cuda-")) for pin in pins):
            evidence = f"The torch {version} that the package sources have for {platform} is built without CUDA."
            fix = f"Take it out of pip's sources, or give a mirror that has {build} in allready_torch_index."
            raise Refusal(Finding("no-matching-stack", "error", [], evidence, fix))
        return Lock(pins, []) if self._dry else self._store(self._lock_file(build, platform), pins, platform, index)

    def _store(self, file: Path, pins: list[str], platform: Platform, index: str | None) -> Lock:
        # A package may need a uv of its own besides.
        (installer,) = self._fetch([f"uv=={importlib.metadata.version('uv')}"], platform, index)
        lock = Lock(pins, self._fetch(pins, platform, index), installer)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(msgspec.json.encode(lock))
        return lock

    def controller(self, platform: Platform) -> Lock:
        """allready and what it needs, in the versions that this machine has where they fit."""
        wanted, (itself, data) = own.requirements(), own.wheel()
        file = paths.cache() / "locks" / f"{platform}-{hashlib.sha256(repr(wanted).encode()).hexdigest()[:16]}.json"
        lock = _read_lock(file)
        if not lock or any(sha256(str(stored(w))) != w.sha256 for w in (*lock.wheels, lock.installer) if w):
            here = [f"{found.name}=={found.version}" for found in importlib.metadata.distributions()]
            try:
                lock = Lock(tools.resolve(wanted, tools.Terms(platform), here), [])
            except tools.NoSolution as reason:
                evidence = f"allready's own packages have no wheels for {platform}: {reason}"
                raise Refusal(Finding("login-unavailable", "error", [], evidence, "Use another login node.")) from None
            if self._dry:
                return lock
            lock = self._store(file, lock.pins, platform, None)
        stored(itself).parent.mkdir(parents=True, exist_ok=True)
        stored(itself).write_bytes(data)
        return Lock(lock.pins, [*lock.wheels, itself], lock.installer)

    def ensure(self, build: Build, platform: Platform, lock: Lock) -> None:
        """Have every wheel of `lock` in the cache, intact."""
        if self._dry or not lock.installer:
            return
        lacking = [wheel for wheel in (*lock.wheels, lock.installer) if sha256(str(stored(wheel))) != wheel.sha256]
        if not lacking:
            return
        for wheel in lacking:
            stored(wheel).unlink(missing_ok=True)
        pins = ["{}=={}".format(*parse_wheel_filename(wheel.file)[:2]) for wheel in lacking]
        fetched = self._fetch(pins, platform, (self.locate(build, platform) or ("", None))[1])
        if changed := [wheel.file for wheel in lacking if wheel not in fetched]:
            raise Refusal(
                Finding(
                    "download-failed",
                    "error",
                    [],
                    f"The package source now gives other bytes than were pinned for {', '.join(changed)}.",
                    "Use the source that the cluster was provisioned from, or change allready_packages to pin anew.",
                )
            )

    def locate(self, build: Build, platform: Platform) -> tuple[str, str | None] | None:
        """The version to ask for, and the further index that has it. pip's own sources come first."""
        local = f"{build.torch}+{build.variant}"
        if local in self._versions(platform, None):
            return local, None
        # Before 2.11, PyPI's wheel for Arm has the same name but no CUDA.
        is_cuda = platform.arch == "x86_64" or numbers(build.torch) >= (2, 11)
        if (build.on_pypi if is_cuda else not build.cuda) and build.torch in self._versions(platform, None):
            return build.torch, None
        if local in self._versions(platform, self._index(build)):
            return local, self._index(build)
        return None

    def _index(self, build: Build) -> str:
        return f"{self._torch_index}/{build.variant}"

    def _versions(self, platform: Platform, index: str | None) -> set[str]:
        if (platform, index) not in self._listed:
            self._listed[platform, index] = tools.torch_versions(platform, index)
        return self._listed[platform, index]

    def _fetch(self, pins: list[str], platform: Platform, index: str | None) -> list[Wheel]:
        home = paths.cache() / "wheels"
        home.mkdir(parents=True, exist_ok=True)
        with open(home / ".lock", "w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            known = self._known(platform)
            wheels = [known[_key(pin)] for pin in pins if _key(pin) in known]
            if new := [pin for pin in pins if _key(pin) not in known]:
                self._say(f"Downloading {counted(len(new), 'wheel')} for {platform} ...")
                inbox = home / "inbox"
                shutil.rmtree(inbox, ignore_errors=True)
                tools.download(new, platform, index, inbox)
                for path in list(inbox.iterdir()):
                    wheels.append(Wheel(path.name, sha256(str(path)) or "", path.stat().st_size))
                    stored(wheels[-1]).parent.mkdir(exist_ok=True)
                    path.replace(stored(wheels[-1]))
        return sorted(wheels, key=lambda wheel: wheel.file)

    def _known(self, platform: Platform) -> dict[str, Wheel]:
        """Wheels that earlier locks chose for this platform: one new package must not cost all of torch again."""
        locks = filter(None, map(_read_lock, (paths.cache() / "locks").glob(f"{platform}-*.json")))
        wheels = [wheel for lock in locks for wheel in (*lock.wheels, lock.installer) if wheel]
        return {"{}=={}".format(*parse_wheel_filename(w.file)[:2]): w for w in wheels if stored(w).exists()}

    def _cached_lock(self, build: Build, platform: Platform) -> Lock | None:
        return _read_lock(self._lock_file(build, platform))

    def _lock_file(self, build: Build, platform: Platform) -> Path:
        request = json.dumps([build.torch, build.variant, self._packages])
        return paths.cache() / "locks" / f"{platform}-{hashlib.sha256(request.encode()).hexdigest()[:16]}.json"


def _read_lock(file: Path) -> Lock | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Lock)
    except (OSError, msgspec.DecodeError):
        return None


def _key(pin: str) -> str:
    name, _, version = pin.partition("==")
    return f"{canonicalize_name(name)}=={version}"


def _agree(pins: list[str], preferred: list[str]) -> bool:
    versions = dict(pin.split("==") for pin in preferred)
    return all(versions.get(name, version) == version for name, version in (pin.split("==") for pin in pins))
