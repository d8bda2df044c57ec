"""Applies every rule, root causes first, and lists what could not be looked at."""

from dataclasses import dataclass, field, replace

from allready.check import name_rules, resource_rules, torch_rules
from allready.check.observations import Observed
from allready.check.path_rules import PathRules
from allready.jobs import runtime
from allready.model.cluster import Cluster
from allready.model.findings import Finding, Outcome, merged
from allready.network import nccl
from allready.network.fabric import Link
from allready.readiness import gpu_rules, rdma_rules


@dataclass
class Probing:
    links: dict[str, Link]
    observed: dict[str, Observed]
    findings: list[Finding] = field(default_factory=list)
    """About nodes that have no link, or whose probe failed."""

    @property
    def verbs(self) -> dict[str, bool]:
        return {node: own.resources.verbs for node, own in self.observed.items()}


def before_a_job(cluster: Cluster, probing: Probing) -> Outcome:
    """Only what would make a job hang or fail at its start."""
    paths = PathRules(cluster, probing.links, probing.observed)
    versions = {node: own.installed_torch for node, own in probing.observed.items()}
    errors = [f for f in (*probing.findings, *paths.findings(), *runtime.too_old(versions)) if f.severity == "error"]
    summary = [*paths.matrix(), "The job was not started. --no-check (-e no_check=true) starts it all the same."]
    return Outcome(merged(errors), summary=summary if errors else [])


def outcome(cluster: Cluster, probing: Probing, network_only: bool) -> Outcome:
    observed = probing.observed
    paths = PathRules(cluster, probing.links, observed)
    findings = [*cluster.down, *probing.findings, *paths.findings()]
    if not network_only:
        findings += _torch_and_gpus(cluster, observed)
    has_rdma = bool(nccl.rdma_ports(cluster, cluster.reached))
    for node, own in observed.items():
        findings += resource_rules.limits(cluster, node, own.resources, has_rdma)
    findings += rdma_rules.unused(cluster, probing.verbs, {}) + name_rules.names(cluster, probing.links, observed)
    findings += name_rules.clocks(observed) + name_rules.ports(cluster)

    unchecked = _unchecked(cluster, observed, network_only)
    result = Outcome(merged(findings), {"unchecked": unchecked}, paths.matrix())
    result.summary += [f"Not checked: {what}." for what in unchecked]
    if not result.findings:
        result.summary.append(f"No fault found on {len(observed)} node{'s' * (len(observed) != 1)}.")
    return result


def _torch_and_gpus(cluster: Cluster, observed: dict[str, Observed]) -> list[Finding]:
    imported = {node: own.torch for node, own in observed.items() if own.torch}
    findings = runtime.obstacles(cluster)
    # What torch says of itself outranks what its files say.
    if cluster.shared.runtime == "native" and len(imported) == len(cluster.reached):
        findings = []
    findings += [
        f
        for f in torch_rules.builds(cluster, imported)
        if all(f.cause != e.cause or f.cause != "version-skew" for e in findings)
    ]
    findings += gpu_rules.unmatched_names(cluster)
    for node in cluster.reached:
        own = gpu_rules.driver(cluster, node) + torch_rules.hardware(cluster, node)
        if node in imported and not any(finding.severity == "error" for finding in own):
            own += torch_rules.compute(cluster, node, imported[node])
            own += torch_rules.build_tools(cluster, node, imported[node])
        busy = runtime.busy_gpus(cluster, node, len(cluster.cards(node)))
        findings += own + [replace(finding, severity="warning") for finding in busy]
    return findings


def _unchecked(cluster: Cluster, observed: dict[str, Observed], network_only: bool) -> list[str]:
    def on(what: str, nodes: list[str]) -> list[str]:
        return [what.format(", ".join(nodes))] if nodes else []

    found = on("anything on {}", [node for node in cluster.selected if node not in cluster.surveys])
    found += on("paths, names and limits of {}", [node for node in cluster.reached if node not in observed])
    if len(observed) == 1:
        found.append("paths and clocks, since there is no second node")
    if cluster.shared.runtime != "native":
        outside = [node for node in observed if not runtime.container(cluster, node)]
        found += on("the view from inside a container on {}", outside)
    if network_only:
        return [*found, "torch and GPUs (--network)"]
    found += on("torch on {}", [n for n in cluster.reached if n not in observed or not observed[n].torch])
    found += on(
        "the GPUs that are in use on {}", [n for n in cluster.reached if cluster.idle_cards(n) != cluster.cards(n)]
    )
    no_log = [node for node in cluster.reached if (health := cluster.surveys[node].health) and health.xids is None]
    return found + on("the kernel log's GPU errors on {}, which only root may read", no_log)
