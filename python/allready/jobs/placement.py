"""How many processes a job has on each node, and whether the surveys let it run."""

import shlex
from dataclasses import dataclass, replace

from allready.config.request import Request, typed_again
from allready.diagnose import environment_rules, exposure, gpu_rules, rail_rules, rdma_rules
from allready.model import runtime
from allready.model.cluster import Cluster
from allready.model.errors import InputError, Refusal
from allready.model.findings import Finding, merged
from allready.network import fabric
from allready.network.fabric import Link


@dataclass(frozen=True)
class Placement:
    links: dict[str, Link]
    counts: dict[str, int]
    findings: list[Finding]
    """None of them keeps the job from running."""

    @property
    def world_size(self) -> int:
        return sum(self.counts.values())


def place(cluster: Cluster, request: Request, trial: bool, verbs: dict[str, bool] | None = None) -> Placement:
    """A `trial` is there to say whether all is well, so it bears less. `verbs` is what the probes saw, if they ran."""
    links, findings = fabric.choose(cluster)
    findings += environment_rules.obstacles(cluster) + gpu_rules.unmatched_names(cluster)
    if not cluster.engine:
        findings += environment_rules.too_old(
            {node: survey.environment.torch for node, survey in cluster.surveys.items()}
        )
    if request.notify_me:
        _require_an_address(cluster)
    counts = {}
    job_env = request.job_env or {}
    for index, node in enumerate(cluster.selected):
        findings += gpu_rules.missing(cluster, node) + gpu_rules.driver(cluster, node)
        named = runtime.named_cards(cluster, node, job_env)
        findings += (
            gpu_rules.split_cards(cluster, node) if named is None else gpu_rules.unknown_cards(cluster, node, job_env)
        )
        gpus = len(runtime.job_cards(cluster, node, job_env))
        asked = request.nproc_per_node
        count = counts[node] = asked[index % len(asked)] if asked else gpus or 1
        if 0 < gpus < count and not request.sweep:
            evidence = f"{count} processes were asked for, and it has {gpus} GPUs. NCCL refuses two ranks on one GPU."
            fix = f"Ask for {gpus} or fewer, or set allready_device=cpu."
            findings.append(Finding("gpu-count", "error" if trial else "warning", [node], evidence, fix))
        if not (request.share_gpus or request.wait_for_gpus):
            findings += gpu_rules.busy_gpus(cluster, node, min(count, gpus) if named is None else gpus, named)
        if cluster.surveys[node].slurm and cluster.shared.scheduler == "none":
            evidence = "Jobs go through Slurm there, and your inventory does not say so."
            fix = "Set allready_scheduler: slurm in it, or take the list anew: allready init --force --from NODE"
            findings.append(Finding("stale-inventory", "error", [node], evidence, fix))
        elif (given := cluster.surveys[node].slurm_jobs) and not request.wait_for_gpus:
            evidence = f"Slurm has given this node, or a part of it, to someone (job {', '.join(given[:5])})."
            fix = "Add --wait, or go through Slurm: allready init --site-slurm USER@LOGIN_NODE -o slurm.yml"
            findings.append(Finding("gpu-busy", "error", [node], evidence, fix))
        if request.detach and not (cluster.surveys[node].linger and cluster.surveys[node].system.systemd):
            evidence = "Your systemd there ends at logout, so it cannot keep a detached job."
            fix = "Run there: sudo loginctl enable-linger $USER. Or launch without --detach."
            findings.append(Finding("no-systemd", "error", [node], evidence, fix))
        if not trial and cluster.surveys[node].job_ports_open and cluster.settings[node].firewall != "off":
            findings += exposure.of_jobs(cluster, node)
    if any(finding.severity == "error" for finding in findings):
        raise Refusal(*merged(findings))
    if len(cluster.selected) > 1 and any(map(cluster.cards, cluster.selected)):
        slower = rdma_rules.unused(cluster, verbs or {}, job_env)
        findings += [replace(finding, severity="warning") for finding in slower]
    if len(cluster.selected) > 1:
        findings += [f if trial else replace(f, severity="warning") for f in rail_rules.all_faults(cluster)]
    return Placement(links, counts, merged(findings if trial else findings + unused_packages(cluster)))


def require_all_up(cluster: Cluster, request: Request, command: str) -> None:
    """`command` is the one that asks for this job."""
    if not cluster.down:
        return
    if not cluster.reached:
        raise Refusal(*cluster.down)
    counts = request.nproc_per_node
    if len(counts) > 1:
        counts = tuple(count for node, count in zip(cluster.selected, counts, strict=False) if node in cluster.reached)
    fewer = replace(request, nodes=None, any_nodes=None, node_names=tuple(cluster.reached), nproc_per_node=counts)
    line = " ".join(["allready", command, *typed_again(fewer, command)])
    ways = f"To run without it: {line}\nTo keep everyone's jobs off it: allready node drain"
    raise Refusal(*(replace(finding, fix=f"{finding.fix}\n{ways} {finding.nodes[0]}") for finding in cluster.down))


def unused_packages(cluster: Cluster) -> list[Finding]:
    """allready_packages is for provisioning, and people give it to a launch."""
    provisioned = cluster.state.stack.packages if cluster.state.stack else []
    if not (lacking := [name for name in cluster.shared.packages if name not in provisioned]):
        return []
    evidence = f"allready_packages names {', '.join(lacking)}, which only `allready provision` installs."
    fix = f"For this job alone, launch with: {shlex.join(word for name in lacking for word in ('--with', name))}"
    return [Finding("setting-unused", "warning", [], evidence, fix)]


def _require_an_address(cluster: Cluster) -> None:
    survey = cluster.surveys[cluster.first]
    if not cluster.shared.monitor_node:
        fix = "Leave out --notify, or have the administrator set allready_monitor and allready_smtp."
        raise InputError("Nobody could be told: this cluster has no monitor of allready's.", fix)
    if not any(own.can_be_told for own in cluster.surveys.values()):
        fix = f"The administrator sets allready_smtp, and runs: allready user add {survey.user} --email ADDRESS"
        raise InputError(f"Nobody could be told: the monitor has no way to reach {survey.user}.", fix)
