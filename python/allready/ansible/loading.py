"""Planning what a script's job is given, with the controller's I/O that this takes."""

from pathlib import Path

from ansible import constants

from allready.ansible.step import PerNode, say
from allready.config.request import Request
from allready.files import project
from allready.files.cargo import Loader
from allready.files.shipment import Shipment, Waybill, dispatch
from allready.files.wheels import overlay, requirements
from allready.jobs.plan import Placement, Program
from allready.launch import resume
from allready.launch.resume import Changes
from allready.model.cluster import Cluster
from allready.model.errors import Refusal
from allready.node.run.depot.trees import Cargo
from allready.node.run.installed import Installed
from allready.node.run.outputs import Outputs

_WORK = Path(constants.DEFAULT_LOCAL_TMP)


def load(
    cluster: Cluster, request: Request, placement: Placement, bases: PerNode[Installed], earlier: PerNode[Outputs]
) -> tuple[Program, dict[str, Cargo], Waybill | None]:
    """Adds its warnings to the placement's."""
    found, loader = project.locate(request), Loader(_WORK, say)
    addresses = {node: link.address for node, link in placement.links.items()}
    if not request.shared:
        loader.add_project(found)
    if not (request.with_packages or request.resume_job):
        loader.inline_if_small()
    changes: dict[str, Changes] = {}
    if request.resume_job:
        parts, warnings = resume.parts(request, earlier.values, earlier.absences(earlier.failures))
        inheritance = resume.Inheritance(parts, loader.project, request.prefer)
        changes = inheritance.for_nodes(cluster.selected)
        addresses = {node: part.address for node, part in parts.items()} | addresses
        placement.findings.extend(warnings)
        say(inheritance.account(request.resume_job, changes))
    loaders, pins = dict.fromkeys(cluster.selected, loader), list[str]()
    if request.with_packages:
        loaders, pins = _with_packages(cluster, request, bases, loader)
    loaders.update({node: loaders[node].resuming(own, parts) for node, own in changes.items()})
    shipment = Shipment("the job's files", "docker" if cluster.shared.runtime == "docker" else "home")
    shipment.addresses = addresses
    for node, own in loaders.items():
        shipment.blobs.update(own.blobs)
        shipment.wanted[node], shipment.limits[node] = list(own.blobs), cluster.settings[node].cache_gb * 10**9
    commands = {node: list(found.command) for node in cluster.selected}
    program = Program("script", commands, None, found.workdir, found.no_python, pins)
    cargoes = {node: own.cargo for node, own in loaders.items()}
    return program, cargoes, dispatch(shipment, _WORK) if shipment.blobs else None


def _with_packages(
    cluster: Cluster, request: Request, bases: PerNode[Installed], common: Loader
) -> tuple[dict[str, Loader], list[str]]:
    """Nodes that differ in their Python or processor each get their own wheels."""
    if absent := bases.absences(cluster.selected):
        raise Refusal(*absent)
    wanted = requirements.read(request.job_requirements)
    wanted.requirements += request.job_packages
    by_base: dict[str, Loader] = {}
    pins: list[str] = []
    for base in (bases.values[node] for node in cluster.selected):
        if repr(base) not in by_base:
            tree, own = overlay.build(wanted, base, cluster.shared.torch_index, say, pins)
            by_base[repr(base)] = common.with_packages(tree) if own else common
            pins += [pin for pin in own if pin not in pins]
    say(f"The job's packages: {', '.join(pins)}" if pins else "The nodes have the job's packages already.")
    return {node: by_base[repr(bases.values[node])] for node in cluster.selected}, pins
