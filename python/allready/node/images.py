"""Root's work on the cluster's image: making it, and carrying it between nodes without a registry."""

from __future__ import annotations

import glob
import json
import os
import shutil
import tarfile
import tempfile
from typing import Any

from . import containers, environment
from .containers import CURRENT_TAG, IMAGES
from .packages.model import Sources
from .system import NodeError, must, read, read_json, require_room, run, write, write_json

_DAEMON_SETTINGS = "/etc/docker/daemon.json"
_HOURS = 6 * 3600
_BASE_BYTES, _READY_IMAGE_BYTES = 10**9, 10**10
# Run inside the image: prints what a GPU job would miss there.
_LACKS = """
import glob, os, shutil, sysconfig
header = sysconfig.get_paths("posix_prefix")["include"] + "/Python.h"
if not ((shutil.which("gcc") or shutil.which("clang")) and os.path.exists(header)):
    print("compiler")
if not glob.glob("/usr/lib*/libibverbs/*.so") + glob.glob("/usr/lib/*/libibverbs/*.so"):
    print("verbs")
"""


def require_room_to_make(engine: str, recipe: dict[str, Any]) -> None:
    """A build holds its files twice. What must be pulled has no known size, so a GPU image's usual one stands in."""
    wheels = sum(wheel["size"] for wheel in recipe["wheels"])
    absent = {name for name in (recipe["pull"], recipe["base"]) if name and not containers.identify(engine, name)[0]}
    pulled = sum(_READY_IMAGE_BYTES if name == recipe["pull"] else _BASE_BYTES for name in absent)
    unpacked = wheels * environment.GROWTH
    require_room("the image", (containers.store(engine), pulled + wheels + 2 * unpacked), (IMAGES, wheels))


def require_room_to_receive(engine: str, size: int) -> None:
    """Loading unpacks the archive once more on the way."""
    require_room("the image", (containers.store(engine), 2 * size), (IMAGES, size))


def make(engine: str, recipe: dict[str, Any], inbox: str) -> list[str]:
    """Build or pull what `recipe` describes, and make it the current image. Returns what it lacks."""
    os.umask(0o022)
    os.makedirs(IMAGES, exist_ok=True)
    for name in filter(None, (recipe["pull"], recipe["base"])):
        if containers.identify(engine, name)[0] is None:
            must(engine, "pull", "--quiet", name, seconds=_HOURS)
    made = recipe["pull"] or _build(engine, recipe, inbox)
    options = ["--rm", "--network=none", "--entrypoint=", *(["--cgroups=disabled"] if engine == "podman" else [])]
    lacks = run(engine, "run", *options, made, "python3", "-c", _LACKS, seconds=600).out.split()
    adopt(engine, made, {"recipe": recipe["id"], "lacks": lacks})
    if not recipe["pull"]:
        run(engine, "rmi", made)  # only the working tag
    return lacks


def export(engine: str) -> dict[str, Any]:
    """The current image as a file that every user can read."""
    record = read_json(f"{IMAGES}/{engine}.json")
    path = archive(engine, record["layers"])
    if not os.path.exists(path):
        size = must(engine, "image", "inspect", "--format", "{{.Size}}", CURRENT_TAG)
        require_room("the image's archive", (IMAGES, int(size)))
        with tempfile.TemporaryDirectory(dir=IMAGES) as work:
            must(engine, "save", "--output", f"{work}/image.tar", CURRENT_TAG, seconds=_HOURS)
            os.chmod(f"{work}/image.tar", 0o644)
            os.replace(f"{work}/image.tar", path)
    return {**record, "path": path, "sha256": environment.sha256(path), "size": os.path.getsize(path)}


def receive(engine: str, source: dict[str, Any], inbox: str) -> None:
    os.umask(0o022)
    os.makedirs(IMAGES, exist_ok=True)
    path = archive(engine, source["layers"])
    with tempfile.TemporaryDirectory(dir=IMAGES) as work:
        # The inbox belongs to the login user: check our own copy, never theirs.
        shutil.copyfile(glob.glob(f"{glob.escape(inbox)}/*.tar")[0], f"{work}/image.tar")
        if environment.sha256(f"{work}/image.tar") != source["sha256"]:
            raise NodeError("The image was damaged on its way here. Provision again.")
        os.replace(f"{work}/image.tar", path)
    previous = containers.identify(engine, CURRENT_TAG)[0]
    must(engine, "load", "--quiet", "--input", path, seconds=_HOURS)
    if containers.identify(engine, CURRENT_TAG)[1] != source["layers"]:
        raise NodeError(f"After loading, {CURRENT_TAG} is not the image that the other nodes have ({source['id']}).")
    adopt(engine, CURRENT_TAG, source, previous)
    tidy(engine)


def adopt(engine: str, image: str, source: dict[str, Any], previous: str | None = None) -> None:
    previous = previous or containers.identify(engine, CURRENT_TAG)[0]
    must(engine, "tag", image, CURRENT_TAG)
    identity, layers = containers.identify(engine, CURRENT_TAG)
    record = {"format": 1, "id": identity, "layers": layers, "recipe": source["recipe"]}
    write_json(f"{IMAGES}/{engine}.json", {**record, "lacks": source.get("lacks", [])}, 0o644)
    unnamed = previous and run(engine, "image", "inspect", "--format", "{{len .RepoTags}}", previous).out.strip() == "0"
    if previous and previous != identity and unnamed:
        run(engine, "rmi", previous)  # refused, rightly, while a job runs on it


def tidy(engine: str) -> None:
    """Podman's users load from the current archive. Docker's share root's store, and need none."""
    needed = archive(engine, read_json(f"{IMAGES}/{engine}.json").get("layers", "")) if engine == "podman" else None
    for path in set(glob.glob(archive(engine, "*"))) - {needed}:
        os.unlink(path)


def archive(engine: str, layers: str) -> str:
    return f"{IMAGES}/{engine}-{layers}.tar"


def offer_gpus_to_docker(dry: bool) -> tuple[str, str]:
    """Adds to daemon.json, and keeps all that it holds. Returns its text before and after."""
    before = read(_DAEMON_SETTINGS)
    try:
        settings = json.loads(before.lstrip("\ufeff") or "{}")
        unchanged = json.dumps(settings)
        settings.setdefault("runtimes", {}).setdefault("nvidia", {"path": "nvidia-container-runtime", "args": []})
        settings.setdefault("features", {}).setdefault("cdi", True)
    except (ValueError, AttributeError) as error:
        raise NodeError(f"{_DAEMON_SETTINGS} is not a JSON object that Docker takes: {error}") from None
    if json.dumps(settings) == unchanged:
        return before, before
    after = json.dumps(settings, indent=2) + "\n"
    if not dry:
        os.makedirs(os.path.dirname(_DAEMON_SETTINGS), exist_ok=True)
        write(_DAEMON_SETTINGS, after.encode(), os.stat(_DAEMON_SETTINGS).st_mode & 0o777 if before else 0o644)
    return before, after


def _build(engine: str, recipe: dict[str, Any], inbox: str) -> str:
    with tempfile.TemporaryDirectory(dir=IMAGES) as context:
        if recipe["context"]:
            with tarfile.open(f"{inbox}/{os.path.basename(recipe['context'])}") as packed:
                packed.extraction_filter = lambda member, _: member  # our own controller packed it
                packed.extractall(context)
        else:
            os.mkdir(f"{context}/wheels")
            for wheel in recipe["wheels"]:
                environment.accept(environment.Wheel(**wheel), inbox, f"{context}/wheels")
            write(f"{context}/{recipe['file']}", recipe["text"].encode(), 0o644)
        tag = f"localhost/allready:building-{os.getpid()}"
        # The host's network, since a bridge may have no way out.
        options = ["--force-rm", "--network=host", "-t", tag, "-f", f"{context}/{recipe['file']}"]
        options += ["--isolation=chroot"] if engine == "podman" else []
        options += ["--layers=false", "--pull-never"] if engine == "podman" and recipe["base"] else []
        # By name only: a proxy's URL can hold a password.
        proxies = Sources(proxy=recipe["proxy"]).environment()
        options += [f"--build-arg={name}" for name in proxies]
        done = run(engine, "build", *options, context, seconds=_HOURS, env=proxies)
    if engine == "docker":
        run(engine, "image", "prune", "--force", "--filter=label=allready.stage=build")
    if done.status:
        raise NodeError(
            "The image did not build:\n" + "\n".join((done.out + done.err).strip().splitlines()[-10:])[-1200:]
        )
    return tag
