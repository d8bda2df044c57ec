"""Laying a job out on this node, and starting its supervisor."""

from __future__ import annotations

import os
import tempfile
import time
from dataclasses import asdict

from .. import local
from ..system import NodeError, read, write, write_json
from . import containers, expiry, origin, outputs, records, units
from .depot import trees
from .depot.trees import Cargo, Entry
from .expiry import Cleared
from .inside.hook import HOOK
from .records import Job
from .slurm import submission

_CACHES = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TORCH_EXTENSIONS_DIR": "extensions",
    "CUDA_CACHE_PATH": "cuda",
}
_ENTRY = """\
import os, sys
directory = {place}
sys.path.insert(0, directory + "/node.pyz")
from allready_node.run.inside import {module}
{module}.{call}
"""


def lay_out_and_start(job: Job, cargo: Cargo, keep_days: int | None) -> tuple[Cleared, bool]:
    return lay_out(job, cargo, keep_days), start(job)


def lay_out(job: Job, cargo: Cargo, keep_days: int | None) -> Cleared:
    expiry.prune_our_own(job.node)
    # A launch that goes on from an earlier job must leave that one as it is.
    cleared = expiry.prune(job.node, keep_days) if not (records.is_trial(job.kind) or cargo.resumed) else Cleared()
    directory = _make_directory(job)
    if job.batch:
        submission.prepare(job.id, job.batch, directory)
    if local.home_is_shared() and (not job.batch or job.batch.seated):
        keep_caches_local(job)
    if job.container and not records.is_trial(job.kind):
        job.container.temporary = f"{directory}/{outputs.TEMPORARY}"
        os.mkdir(job.container.temporary)
    _unload(job, cargo, directory)
    write_json(f"{directory}/job.json", asdict(job))
    units.unpack(directory, *(f"workers/{name}" for name in job.workers))
    lay_out_entries(directory, hooked=not records.is_trial(job.kind))
    if not os.path.isabs(job.workdir):
        os.makedirs(f"{directory}/{job.workdir}", exist_ok=True)
    elif not os.path.isdir(job.workdir):
        raise NodeError(f"{job.workdir} is not on this node. --shared needs storage that all nodes mount.")
    if job.container:
        containers.ensure_image(job.container)
        if job.container.engine == "docker" and local.is_shared(os.path.join(directory, job.workdir)):
            _try_mounts(job.container, directory, job.workdir)
    return cleared


def lay_out_entries(directory: str, hooked: bool) -> None:
    """The files through which the job's own Python enters node.pyz."""
    entries = {"rank.py": ("starter", "main(directory, *sys.argv[1:])", "os.path.dirname(__file__)")}
    if hooked:
        os.mkdir(f"{directory}/{HOOK}")
        entries[f"{HOOK}/sitecustomize.py"] = ("hook", "run(directory)", "os.path.dirname(os.path.dirname(__file__))")
    for name, (module, call, place) in entries.items():
        with open(f"{directory}/{name}", "w") as file:
            file.write(_ENTRY.format(module=module, call=call, place=place))


def start(job: Job) -> bool:
    """Tells whether systemd, or Slurm, keeps the job."""
    named = records.directory(job.id, job.node)
    directory = os.readlink(named) if os.path.islink(named) else named
    if job.batch:
        submission.expect(directory)
        if not job.batch.seated:
            submission.submit(job)
        return True
    kept = units.start(job.unit, "supervise", directory, "sweep", job.grace_seconds + 20, job.max_restarts > 0)
    deadline = time.monotonic() + 30
    while not os.path.exists(f"{directory}/status.json"):
        if time.monotonic() > deadline:
            raise NodeError(f"The job's supervisor did not start. {read(f'{directory}/supervise.log')[-500:]}")
        time.sleep(0.02)
    return kept


def _unload(job: Job, cargo: Cargo, directory: str) -> None:
    sent = trees.entries(cargo, cargo.project) if cargo.project else []
    resumed = trees.entries(cargo, cargo.resumed) if cargo.resumed else []
    used = []
    for place, listing in cargo.data.items():
        used.append(tree := trees.shared(cargo, listing, sealed=True))
        sent.append(Entry(place, "", 0, link=f"{tree}/{trees.DATA}"))
    replaced = {entry.path for entry in resumed}
    trees.copy(cargo, [entry for entry in sent if entry.path not in replaced], directory)
    if resumed:
        trees.copy(cargo, resumed, directory, consumers=len(job.nodes))
    trees.make_directories(sent, directory)
    trees.restore_order({entry.path: entry.modified for entry in resumed if entry.digest}, directory)
    origin.record(directory, sent, resumed, cargo.own_data)
    if job.container:
        job.container.read_only += dict.fromkeys(used)
    if cargo.packages:
        used.append(tree := trees.shared(cargo, cargo.packages, sealed=False))
        job.overlay = [tree, *(os.path.normpath(os.path.join(directory, root)) for root in cargo.import_roots)]
        if job.container:
            job.container.mounts.append(tree)
    for name, listing in cargo.hub.items():
        used.append(tree := trees.shared(cargo, listing, sealed=True))
        os.makedirs(f"{directory}/.hub", exist_ok=True)
        os.symlink(tree, f"{directory}/.hub/{name}")
        if job.container:
            job.container.read_only.append(tree)
    write(f"{directory}/.trees", "\n".join(used).encode(), 0o600)


def _make_directory(job: Job) -> str:
    directory = records.directory(job.id, job.node)
    os.makedirs(os.path.dirname(directory), exist_ok=True)
    if not (job.container and job.container.engine == "docker" and local.is_shared(directory)):
        os.mkdir(directory, 0o700)
        return directory
    # Docker's daemon is root, which a file server does not let into a home.
    real = tempfile.mkdtemp(dir=local.directory("jobs"), prefix=f"{job.id}-")
    os.symlink(real, directory)
    return real


def _try_mounts(container: containers.Container, directory: str, workdir: str) -> None:
    try:
        containers.run(container, directory, ["true"])
    except NodeError as error:
        advice = "Leave out --shared, use Podman, or let others enter the directories above it (chmod o+x)."
        raise NodeError(
            f"Docker mounts {workdir} as root, whom a file server may not let in. {advice} {error}"
        ) from None


def keep_caches_local(job: Job) -> None:
    """Ranks on several nodes that compile into one cache read each other's half-written files."""
    cache = local.directory("cache", lasting=False)
    for name, place in _CACHES.items():
        if name not in os.environ or job.container:
            job.env.setdefault(name, f"{cache}/{place}")
    if job.container:
        job.container.mounts.append(cache)
