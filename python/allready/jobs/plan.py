"""Each node's part of a job: ranks, addresses, interfaces and the torchrun line. Nothing is left to torch's guesses."""

import os
import random
import secrets
import shlex
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from allready.config.request import Request
from allready.diagnose import environment_rules, exposure, gpu_rules, rail_rules, rdma_rules
from allready.model import runtime
from allready.model.cluster import Cluster
from allready.model.errors import Refusal
from allready.model.findings import Finding, merged
from allready.network import fabric, nccl, ports
from allready.network.fabric import Link
from allready.node.run.records import GRACE_SECONDS, PORT_PLACEHOLDER, Claim, Job, JobKind

_PORT_CHOICES = 4
_OWN_PATIENCE, _OWN_GRACE = 15, 5  # a benchmark that has stalled is worth nothing, and saves nothing
_PATIENCE_BEFORE_A_RESTART = 120


@dataclass(frozen=True)
class Program:
    kind: JobKind
    commands: dict[str, list[str]]
    """By node."""
    deadline: float | None = None
    workdir: str = "work"
    no_python: bool = False
    packages: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Placement:
    links: dict[str, Link]
    ranks: dict[str, list[int]]
    findings: list[Finding]
    """None of them keeps the job from running."""

    @property
    def world_size(self) -> int:
        return sum(map(len, self.ranks.values()))


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def place(cluster: Cluster, request: Request, verbs: dict[str, bool] | None = None) -> Placement:
    """Refuses where the surveys alone show that the job cannot run. `verbs` is what the probes saw, if they ran."""
    if cluster.down:
        raise Refusal(*_with_a_way_round(cluster, request))
    links, findings = fabric.choose(cluster)
    findings += environment_rules.obstacles(cluster) + gpu_rules.unmatched_names(cluster)
    if cluster.shared.runtime == "native":
        findings += environment_rules.too_old(
            {node: survey.environment.torch for node, survey in cluster.surveys.items()}
        )
    ranks: dict[str, list[int]] = {}
    job_env = request.job_env or {}
    for index, node in enumerate(cluster.selected):
        findings += gpu_rules.driver(cluster, node)
        named = runtime.named_cards(cluster, node, job_env)
        findings += (
            gpu_rules.split_cards(cluster, node) if named is None else gpu_rules.unknown_cards(cluster, node, job_env)
        )
        gpus = len(runtime.job_cards(cluster, node, job_env))
        asked = request.nproc_per_node
        count = asked[index % len(asked)] if asked else gpus or 1
        if 0 < gpus < count:
            evidence = f"{count} processes were asked for, and it has {gpus} GPUs. NCCL refuses two ranks on one GPU."
            fix = f"Ask for {gpus} or fewer, or set allready_device=cpu."
            findings.append(Finding("gpu-count", "warning" if request.script else "error", [node], evidence, fix))
        if not (request.share_gpus or request.wait_for_gpus):
            findings += gpu_rules.busy_gpus(cluster, node, min(count, gpus) if named is None else gpus, named)
        if request.detach and not (cluster.surveys[node].linger and cluster.surveys[node].system.systemd):
            evidence = "Your systemd there ends at logout, so it cannot keep a detached job."
            fix = "Run there: sudo loginctl enable-linger $USER. Or launch without --detach."
            findings.append(Finding("no-systemd", "error", [node], evidence, fix))
        if request.script and cluster.surveys[node].job_ports_open and cluster.settings[node].firewall != "off":
            findings += exposure.of_jobs(cluster, node)
        first = sum(map(len, ranks.values()))
        ranks[node] = list(range(first, first + count))
    if any(finding.severity == "error" for finding in findings):
        raise Refusal(*merged(findings))
    if len(cluster.selected) > 1 and any(map(cluster.cards, cluster.selected)):
        slower = rdma_rules.unused(cluster, verbs or {}, job_env)
        findings += [replace(finding, severity="warning") for finding in slower]
    if len(cluster.selected) > 1:
        # A job can go round these. The benchmark is there to say whether all is well.
        findings += [replace(f, severity="warning") if request.script else f for f in rail_rules.all_faults(cluster)]
    return Placement(links, ranks, merged(findings + (unused_packages(cluster) if request.script else [])))


def _with_a_way_round(cluster: Cluster, request: Request) -> list[Finding]:
    if not cluster.reached:
        return cluster.down
    counts = [
        str(n) for node, n in zip(cluster.selected, request.nproc_per_node, strict=False) if node in cluster.reached
    ]
    words = [
        "allready",
        "launch" if request.script else "burn-in" if request.burn_in else "bench",
        "--hosts",
        shlex.quote(",".join(cluster.reached)),
    ]
    words += [f"--nproc-per-node {','.join(counts)}"] * (len(request.nproc_per_node) > 1)
    flags = {"--detach": request.detach, "--wait": request.wait_for_gpus, "--share-gpus": request.share_gpus}
    words += [flag for flag, given in flags.items() if given]
    words += _relaunch(request, request.resume_job) if request.script else []
    ways = f"To run without it: {' '.join(words)}\nTo keep everyone's jobs off it: allready node drain"
    return [replace(finding, fix=f"{finding.fix}\n{ways} {finding.nodes[0]}") for finding in cluster.down]


def join_seconds(cluster: Cluster) -> int:
    """Ansible starts nodes a few at a time, and each then imports torch, perhaps from a cold disk."""
    return cluster.shared.timeout + 10 + 5 * len(cluster.selected)


def jobs(cluster: Cluster, request: Request, placement: Placement, program: Program) -> dict[str, Job]:
    first = cluster.selected[0]
    free = ports.free_pairs(cluster.surveys[first].listening, _PORT_CHOICES, random.Random())
    identity, token, created = new_id(), secrets.token_hex(16), time.time()
    network = nccl.variables(cluster, cluster.selected, placement.links)
    mounts = (program.workdir,) if request.shared else ()
    grace = GRACE_SECONDS if request.grace is None else request.grace
    patience = cluster.shared.patience or (_PATIENCE_BEFORE_A_RESTART if request.max_restarts else None)
    found = {}
    for node in cluster.selected:
        container = runtime.container(cluster, node, mounts)
        # Which GPUs are free when a waiting job's turn comes is for its supervisor to see.
        needed = len(cluster.cards(node)) if request.wait_for_gpus else len(placement.ranks[node])
        env = network[node] | runtime.gpu_variables(cluster, node, needed, request.job_env)
        env |= nccl.for_outages(cluster, node, env, patience) if program.kind == "script" else {}
        offered = [card.uuid for card in runtime.visible_cards(cluster, node, needed)]
        named = runtime.named_cards(cluster, node, request.job_env or {})
        # One rank a node measures the pairs, and all of the node's GPUs among themselves.
        wanted = len(offered) if program.kind == "pairs" else len(placement.ranks[node])
        claim = Claim(
            gpus=offered if named is None else [card.uuid for card in named],
            count=min(len(offered), wanted) if named is None else len(named),
            ticket=created + cluster.surveys[first].clock,
            program=os.path.basename((request.script or request.job_name or program.kind).split()[0]),
            wait=request.wait_for_gpus,
            share=request.share_gpus or not (request.wait_for_gpus or (offered if named is None else named)),
            fixed=named is not None,
            cuda_names=runtime.cuda_names(cluster, node, request.job_env or {}),
        )
        found[node] = Job(
            id=identity,
            node=node,
            nodes=cluster.selected,
            leader=placement.links[first].address,
            ports=free,
            token=token,
            python=runtime.python(cluster, node),
            torchrun=[f"--rdzv-id={identity}", *_torchrun(cluster, placement, node)],
            env=env | (request.job_env or {}),
            command=program.commands[node],
            ranks=placement.ranks[node],
            join_seconds=join_seconds(cluster),
            kind=program.kind,
            workdir=program.workdir,
            container=container,
            deadline_seconds=program.deadline,
            patience_seconds=patience if program.kind == "script" else _OWN_PATIENCE,
            grace_seconds=grace if program.kind == "script" else _OWN_GRACE,
            max_restarts=request.max_restarts,
            created=created,
            all_ranks=placement.ranks,
            addresses={peer: placement.links[peer].address for peer in cluster.selected},
            ssh_ports={peer: cluster.surveys[peer].ssh_port for peer in cluster.selected},
            watch=f"allready-{secrets.token_hex(16)}" if program.kind == "script" and not request.no_watch else None,
            stall_seconds=request.stall_timeout,
            name=request.job_name,
            no_python=program.no_python,
            packages=program.packages,
            rejoin_seconds=request.rejoin_timeout if request.max_restarts else 0,
            relaunch=_relaunch(request, identity) if program.kind == "script" else [],
            claim=claim,
        )
    return found


def _torchrun(cluster: Cluster, placement: Placement, node: str) -> list[str]:
    """The supervisors do any restarting, so a fixed rendezvous will do, and each rank stays on its node."""
    leader = placement.links[cluster.selected[0]].address
    return [
        f"--nnodes={len(cluster.selected)}",
        f"--nproc-per-node={len(placement.ranks[node])}",
        f"--rdzv-endpoint={f'[{leader}]' if ':' in leader else leader}:{PORT_PLACEHOLDER}",
        f"--local-addr={placement.links[node].address}",
        "--rdzv-backend=static",
        f"--node-rank={cluster.selected.index(node)}",
        f"--rdzv-conf=timeout={join_seconds(cluster)}",
    ]


def _relaunch(request: Request, job: str | None) -> list[str]:
    """A variable's value may be a secret, so the line takes it from the user's shell."""
    options: list[tuple[str, Iterable[object]]] = [
        ("--resume", [job] * bool(job and not request.shared)),
        ("--prefer", request.prefer * (job == request.resume_job)),
        ("--without", request.without * (job == request.resume_job)),
        ("--name", filter(None, [request.job_name])),
        ("--data", request.job_data),
        ("--with", request.job_packages),
        ("--with-requirements", request.job_requirements),
        ("--project", filter(None, [request.project])),
        ("--max-restarts", filter(None, [request.max_restarts])),
        ("--nproc-per-node", request.nproc_per_node * (len(request.nproc_per_node) == 1)),
    ]
    flags = {"--shared": request.shared, "--no-python": request.no_python, "-m": request.script_is_module}
    words = [f"{option} {shlex.quote(str(value))}" for option, values in options for value in values]
    words += [f'--env {name}="${name}"' for name in request.job_env or {}]
    words += [flag for flag, given in flags.items() if given]
    return [*words, shlex.join([request.script or "", *request.script_args])]


def unused_packages(cluster: Cluster) -> list[Finding]:
    """allready_packages is for provisioning, and people give it to a launch."""
    provisioned = cluster.state.stack.packages if cluster.state.stack else []
    if not (lacking := [name for name in cluster.shared.packages if name not in provisioned]):
        return []
    evidence = f"allready_packages names {', '.join(lacking)}, which only `allready provision` installs."
    fix = f"For this job alone, launch with: {shlex.join(word for name in lacking for word in ('--with', name))}"
    return [Finding("setting-unused", "warning", [], evidence, fix)]
