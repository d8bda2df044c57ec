"""What a job is to do, wherever it runs."""

import secrets
import time
from dataclasses import replace

from allready.config import sweeps, values
from allready.config.request import Request, typed_again
from allready.model.cluster import Cluster
from allready.node.run.records import GRACE_SECONDS, SCRIPT, JobSpec

# A trial that has stalled is worth nothing, and saves nothing.
_TRIAL_PATIENCE, _TRIAL_GRACE = 15, 5
_PATIENCE_BEFORE_A_RESTART = 120
_REBOOTS_IN_A_SWEEP = 10


def join_seconds(cluster: Cluster) -> int:
    """Ansible starts nodes a few at a time, and each then imports torch, perhaps from a cold disk."""
    return cluster.shared.timeout + 10 + 5 * len(cluster.selected)


def of_a_trial(kind: str, cluster: Cluster, request: Request, command: list[str], deadline: float) -> JobSpec:
    """`deadline` is a backstop for hangs that no time-out of torch's catches."""
    spec = _new(kind, cluster, request, command)
    return replace(spec, deadline_seconds=deadline, patience_seconds=_TRIAL_PATIENCE, grace_seconds=_TRIAL_GRACE)


def of_a_script(cluster: Cluster, request: Request, command: list[str]) -> JobSpec:
    spec = _new(SCRIPT, cluster, request, command)
    spec.name, spec.stall_seconds, spec.patience_seconds = (
        request.job_name,
        request.stall_timeout,
        cluster.shared.patience,
    )
    spec.grace_seconds = GRACE_SECONDS if request.grace is None else request.grace
    if restarts := request.max_restarts or (_REBOOTS_IN_A_SWEEP if request.sweep else 0):
        spec.max_restarts, spec.rejoin_seconds = restarts, request.rejoin_timeout
        spec.patience_seconds = spec.patience_seconds or _PATIENCE_BEFORE_A_RESTART
    spec.launcher = "per_node" if request.per_node else "torchrun"
    spec.independent, spec.end_with_first = request.independent, request.end_with_first
    spec.time_limit = values.seconds_of(request.time_limit) if request.time_limit else None
    spec.notify = request.notify_me and bool(cluster.shared.monitor_node)
    if request.sweep:
        spec.launcher, spec.sweep, spec.independent = "sweep", sweeps.axes(request.sweep), True
    elif not request.no_watch:
        spec.watch = f"allready-{secrets.token_hex(16)}"
    # The line is for other nodes, so it says nothing of these.
    counts = request.nproc_per_node if len(request.nproc_per_node) == 1 else ()
    anywhere = replace(request, nodes=None, any_nodes=None, node_names=(), nproc_per_node=counts, after_job=None)
    resumed = replace(anywhere, resume_job=None if request.shared else spec.id, prefer=(), without=(), refresh=False)
    spec.asked, spec.relaunch = typed_again(anywhere, "launch"), typed_again(resumed, "launch")
    return spec


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def _new(kind: str, cluster: Cluster, request: Request, command: list[str]) -> JobSpec:
    return JobSpec(
        id=new_id(),
        token=secrets.token_hex(16),
        created=time.time(),
        kind=kind,
        command=command,
        env=request.job_env or {},
        join_seconds=join_seconds(cluster),
    )
