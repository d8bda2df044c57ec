"""One node's part of the plan, and the steps that every node has: names, firewall, limits and state."""

from dataclasses import dataclass, field

from allready.model.findings import Finding
from allready.model.state import State
from allready.network import nccl, ports
from allready.node import hosts, rdma
from allready.node.accounts import Account
from allready.node.firewall.policy import Policy
from allready.node.packages.model import Order, Sources
from allready.node.survey import STATE_FILE
from allready.provision import files, systems
from allready.provision.driver_steps import DriverSteps
from allready.provision.environments import EnvironmentStep
from allready.provision.files import Write
from allready.provision.gpu_node import GpuNode
from allready.provision.images import EngineSteps

_VERBS_PACKAGES = ("ibverbs-providers", "libibverbs")


@dataclass
class Repositories:
    """Where a node's system packages come from."""

    manager: str
    sources: Sources


@dataclass
class LimitSteps:
    files: list[Write]
    memlock: int
    open_files: int
    backlog: int | None


@dataclass
class NodePlan:
    hosts: list[hosts.Entry]
    firewall: Policy
    state: list[Write]
    reload_systemd: bool
    """False where a reload could take the GPUs from running containers."""
    repositories: Repositories | None
    boot: list[Write] | None = None
    limits: LimitSteps | None = None
    packages: Order | None = None
    driver: DriverSteps | None = None
    toolkit: Order | None = None
    environment: EnvironmentStep | None = None
    engine: EngineSteps | None = None
    accounts: list[Account] = field(default_factory=list)

    def install(self, *packages: str) -> None:
        for package in packages:
            self.packages = self.packages or Order()
            self.packages.install[package] = None


def repositories(node: GpuNode) -> Repositories | None:
    known = systems.distribution(node.survey.system)
    for_gpus = bool(node.gpus) and (node.settings.driver != "off" or node.settings.runtime != "native")
    return Repositories(known.manager, systems.sources(node.survey.system, node.settings, for_gpus)) if known else None


def wants_supply(node: GpuNode) -> bool:
    return _lacks_firewall_tools(node) or _lacks_verbs(node)


def plan(node: GpuNode, state: State, network: dict[str, str]) -> tuple[NodePlan, list[Finding]]:
    """`network` holds the node's variables for NCCL."""
    survey, settings, setup, findings = node.survey, node.settings, node.setup, []
    # In name order: every controller writes the same block, whatever the order of its inventory.
    known = [peer for _, peer in sorted(state.peers.items())]
    entries = [hosts.Entry(peer.address, peer.names) for peer in known if peer.names and settings.hosts]
    firewall = ports.policy(settings.firewall, [p.address for p in known], survey.ephemeral_ports, setup.ssh_ports)
    records: dict[str, str | bytes] = {STATE_FILE: state.as_text()}
    if node.gpus:
        records[nccl.CONFIG] = nccl.config(survey.nccl_config, network)
    if survey.nvlink_nics:
        records[rdma.NVLINK_NICS_FILE] = "\n".join(survey.nvlink_nics) + "\n"
    may_reload = not (survey.gpus.devices and setup.containers_running)
    own = NodePlan(entries, firewall, files.outdated(records, setup), may_reload, repositories(node))

    available = {package.name for package in node.available}
    for package in available.intersection(_VERBS_PACKAGES) if _lacks_verbs(node) else ():
        own.install(package)
    if _lacks_firewall_tools(node) and "nftables" in available:
        own.install("nftables")
    elif _lacks_firewall_tools(node):
        evidence = "It has neither nft nor iptables, so anyone on the network can reach a job's rendezvous port."
        fix = "Install the package nftables there and provision again, or set allready_firewall=off."
        findings.append(Finding("port-exposed", "warning", [node.name], evidence, fix))
    if not survey.system.systemd:
        evidence = "It does not run systemd, so limits are not set, and firewall rules may not outlast a reboot."
        findings.append(Finding("no-systemd", "warning", [node.name], evidence, "Provision again after each reboot."))
        return own, findings

    boot = files.outdated(files.for_boot(setup.root_python, entries, firewall), setup)
    own.boot = boot if boot or not files.boot_unit_enabled(setup) else None
    limits = LimitSteps(
        files=files.outdated(files.for_limits(setup), setup) + ([] if survey.linger else [files.linger(survey.user)]),
        memlock=setup.ceilings.memlock,
        open_files=files.open_files(setup),
        backlog=files.BACKLOG if 0 < setup.ceilings.backlog < files.BACKLOG else None,
    )
    own.limits = limits if limits.files or limits.backlog else None
    return own, findings


def _lacks_firewall_tools(node: GpuNode) -> bool:
    return node.settings.firewall != "off" and not {"nft", "iptables"} & set(node.setup.programs)


def _lacks_verbs(node: GpuNode) -> bool:
    return bool(nccl.rdma_ports(node.cluster, [node.name])) and not node.survey.verbs
