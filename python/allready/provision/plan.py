"""Puts the provisioning plan together. The roles carry it out and decide nothing."""

from dataclasses import dataclass, field, replace

from allready.model.cluster import Cluster
from allready.model.errors import Refusal
from allready.model.findings import Finding
from allready.model.state import Stack, State
from allready.network import fabric, nccl, peers
from allready.node.containers import Engine
from allready.node.packages.model import Supply
from allready.provision import accounts, build_tools, driver_steps, environments, images, node_steps
from allready.provision.environments import Environments
from allready.provision.gpu_node import GpuNode
from allready.provision.images import ImageStep, Recipe
from allready.provision.node_steps import NodePlan, Repositories
from allready.readiness import environment_rules, gpu_rules
from allready.stack import catalogue, reasons, solver, supply
from allready.stack.catalogue import Build
from allready.stack.machines import Driver
from allready.stack.solver import Question, Solution
from allready.wheels.cache import WheelCache

_REMEDIES = reasons.Remedies(
    lambda build: f"set allready_torch={build.torch}+{build.variant}",
    "set allready_driver=replace, and allready_nvidia_mirror where the node's repositories lack it",
)


@dataclass
class Plan:
    nodes: dict[str, NodePlan] = field(default_factory=dict)
    image: ImageStep | None = None
    findings: list[Finding] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)
    gpus: bool = False
    inquiries: dict[str, Repositories] = field(default_factory=dict)
    """If there are any, nothing else is planned: ask these nodes what they can install, and plan again."""


def make(cluster: Cluster, supplies: dict[str, Supply], house: WheelCache, network_only: bool = False) -> Plan:
    if not cluster.reached:
        raise Refusal(*cluster.down)
    links, unplaced = fabric.choose(cluster)
    peer_list = peers.peer_list(cluster, links)
    if clashes := peers.clashes(peer_list):
        raise Refusal(*clashes, *cluster.down)
    nodes = {name: GpuNode(cluster, name, supplies.get(name)) for name in cluster.surveys}
    network = nccl.variables(cluster, list(links), links)
    if network_only:
        state = cluster.state.followed_by(peer_list, cluster.state.stack)
        own = {name: node_steps.plan(nodes[name], state, network[name])[0] for name in cluster.reached if name in links}
        return Plan(own, findings=[*cluster.down, *unplaced])
    members, _ = accounts.plan(cluster)
    own_image = images.from_settings(cluster) if cluster.shared.runtime != "native" else None
    torch, variant = environments.pin(cluster)
    if inquiries := _inquiries(cluster, nodes, torch, variant):
        return Plan(inquiries=inquiries)
    # The choice of torch lasts, so a question that went unanswered must not make it.
    for node in nodes.values():
        if node.supply and node.supply.failed and _python_too_old(node, torch, variant):
            raise Refusal(Finding("task-failed", "error", [node.name], *node.not_offered("newer Python", "")))

    question = Question(
        [node.machine(_pythons(node)) for node in nodes.values()],
        torch,
        variant,
        exists=not cluster.shared.installs_torch,
    )
    builder = Environments(cluster, list(question.machines), house) if cluster.shared.installs_torch else None
    solution = _solve(cluster, question, builder)
    stack = builder.stack(solution.build) if builder else cluster.state.stack
    state = cluster.state.followed_by(peer_list, stack)
    plan = Plan(gpus=any(solution.drivers))
    plan.findings = [*cluster.down, *(f for f in unplaced if f.nodes[0] in cluster.selected)]
    plan.findings += reasons.warnings(question, solution) + gpu_rules.unmatched_names(cluster)
    plan.summary = reasons.explanation(question, solution) if builder or plan.gpus else []

    for (name, node), driver in zip(nodes.items(), solution.drivers, strict=True):
        if name in cluster.selected and name in links:
            _add_node(plan, node, driver, solution.build, state, network[name])
    for name, steps in plan.nodes.items():
        steps.accounts = members[name]
        if solution.build.cuda:
            python = (
                builder.platforms(solution.build)[name].python if builder else build_tools.present_python(nodes[name])
            )
            tools, findings = build_tools.plan(nodes[name], python)
            steps.install(*tools)
            plan.findings += findings
    _add_torch(plan, cluster, builder, solution.build, stack, own_image)
    plan.summary += _network_summary(cluster, links, state, plan)
    return plan


def _add_node(
    plan: Plan, node: GpuNode, driver: Driver | None, build: Build, state: State, network: dict[str, str]
) -> None:
    obstacle = node.obstacle() if node.may_install() and (driver is None or driver != node.installed) else None
    if obstacle:
        plan.findings.append(obstacle[0])
        if obstacle[1]:
            return
    own, findings = node_steps.plan(node, state, network)
    plan.nodes[node.name] = own
    plan.findings += findings
    if driver and not obstacle:
        own.driver, findings = driver_steps.plan(node, driver)
        own.toolkit, more = driver_steps.toolkit(node, build.cuda)
        plan.findings += findings + more
    if node.settings.runtime != "native":
        own.engine, findings = images.engine_steps(node)
        plan.findings += findings


def _add_torch(
    plan: Plan, cluster: Cluster, builder: Environments | None, build: Build, stack: Stack | None, recipe: Recipe | None
) -> None:
    if cluster.shared.runtime != "native":
        nodes = [
            name for name, own in plan.nodes.items() if own.engine or (cluster.surveys[name].engine or Engine()).version
        ]
        # The cluster's first node sets the image's Python and processor, whichever nodes this run touches.
        first = next(name for name in cluster.settings if name in cluster.surveys)
        arch = cluster.surveys[first].system.arch
        if unlike := [name for name in nodes if cluster.surveys[name].system.arch != arch]:
            evidence = f"The cluster has one image, made for the {arch} processor of {first}. It cannot run there."
            fix = "Use allready_runtime=native, or an inventory for each kind of processor."
            plan.findings.append(Finding("unsupported-hardware", "error", unlike, evidence, fix))
            nodes = [name for name in nodes if name not in unlike]
        if builder and stack:
            platform = builder.platforms(build)[first]
            recipe = images.from_wheels(cluster, platform.python, stack.locks[str(platform)])
        plan.image = images.distribution(cluster, recipe, nodes) if recipe else None
        if not (plan.image and plan.image.recipe):
            holder = cluster.surveys[plan.image.source if plan.image else next(iter(nodes), first)]
            plan.findings += images.gaps(cluster, (holder.engine or Engine()).lacks)
        if builder and stack and plan.image and plan.image.recipe:
            builder.house.ensure(build, platform, stack.locks[str(platform)])
    elif builder and stack:
        for name, step in builder.steps(build, stack, list(plan.nodes)).items():
            plan.nodes[name].environment = step
            if step.python not in builder.pythons(name).values():
                plan.nodes[name].install(step.python.rpartition("/")[2])
    else:
        plan.findings += environment_rules.environments(cluster)


def _inquiries(
    cluster: Cluster, nodes: dict[str, GpuNode], torch: str | None, variant: str | None
) -> dict[str, Repositories]:
    newest = catalogue.requested(torch, variant, exists=not cluster.shared.installs_torch)[:1]
    # Until the variant is settled, any toolkit may turn out to be wanted.
    cuda = newest[0].cuda if newest and variant else "0.0"
    found = {}
    for node in (nodes[name] for name in cluster.reached if nodes[name].supply is None):
        wanted = _python_too_old(node, torch, variant) or node_steps.wants_supply(node) or images.wants_supply(node)
        wanted |= cuda is not None and build_tools.wants_supply(node)
        if (wanted or driver_steps.wants_supply(node, cuda)) and (where := node_steps.repositories(node)):
            found[node.name] = where
    return found


def _python_too_old(node: GpuNode, torch: str | None, variant: str | None) -> bool:
    newest = catalogue.requested(torch, variant)[:1] if _pythons(node) else []
    return not all(any(map(build.takes_python, _pythons(node))) for build in newest)


def _pythons(node: GpuNode) -> tuple[str, ...]:
    if not node.settings.installs_torch:
        return ()
    return tuple(dict.fromkeys([*node.setup.pythons, *supply.pythons(node.available)]))


def _solve(cluster: Cluster, question: Question, builder: Environments | None) -> Solution:
    obtainable: reasons.Obtainable = builder.obtainable if builder else lambda _: True
    asked_for_cpu = cluster.shared.variant or "+" in (cluster.shared.torch or "") or not builder
    if question.variant == "cpu" and not asked_for_cpu and (gpu_nodes := [m.name for m in question.machines if m.gpus]):
        better = solver.solve(replace(question, variant=None), obtainable)
        better = better or solver.solve(replace(question, torch=None, variant=None), obtainable)
        evidence = f"The cluster was provisioned with torch {question.torch}+cpu, which cannot use these nodes' GPUs."
        fix = f"To move the whole cluster, {_REMEDIES.pin(better.build)}. " if better else ""
        raise Refusal(
            Finding("no-matching-stack", "error", gpu_nodes, evidence, fix + "To stay, set allready_device=cpu.")
        )
    if solution := solver.solve(question, obtainable):
        return solution
    raise Refusal(reasons.conflict(question, _REMEDIES, obtainable), *cluster.down, *gpu_rules.unmatched_names(cluster))


def _network_summary(cluster: Cluster, links: dict[str, fabric.Link], state: State, plan: Plan) -> list[str]:
    shown = [f"{name} {link.address} ({link.interface})" for name, link in links.items()]
    lines = ["Cluster network: " + ", ".join(shown[:8]) + (f", and {len(shown) - 8} more" if len(shown) > 8 else "")]
    spans = sorted({f"{first}-{last}" for own in plan.nodes.values() for first, last in own.firewall.open_ports})
    if spans:
        lines.append(f"A firewall between the nodes must pass TCP {' and '.join(spans)} among them, both ways.")
    if strangers := [name for name in cluster.settings if name not in state.peers]:
        lines.append(f"Not peers yet, since they have never answered: {', '.join(strangers)}.")
    return lines
