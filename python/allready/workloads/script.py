"""`allready launch`: the user's own program, with its project, data, packages and an earlier job's files."""

from dataclasses import replace

from allready.config.request import Request
from allready.files import project
from allready.files.cargo import Loader
from allready.files.shipment import Shipment
from allready.files.wheels import overlay, requirements
from allready.jobs import resume, spec, verdict
from allready.jobs.stage import Stage
from allready.model.findings import Outcome, merged
from allready.node.run.records import SCRIPT
from allready.workloads.base import Given, Load, Sequel, Workload


class Script(Workload):
    name = SCRIPT
    command = "launch"
    shows_output = True

    def is_asked_for(self, request: Request) -> bool:
        return request.script is not None

    def vet(self, request: Request) -> None:
        if not request.shared:
            project.locate(request).files()
        requirements.read(request.job_requirements)

    def load(self, given: Given) -> Load:
        cluster, request = given.cluster, given.request
        found, loader = project.locate(request), Loader(given.work, given.say)
        shipment = Shipment("the job's files", "docker" if cluster.shared.runtime == "docker" else "home")
        shipment.addresses = {node: link.address for node, link in given.placement.links.items()}
        if not request.shared:
            loader.add_project(found)
        if not (request.with_packages or request.resume_job):
            loader.inline_if_small()
        changes: dict[str, resume.Changes] = {}
        if request.resume_job:
            parts, warnings = resume.parts(request, given.earlier, given.silent)
            inheritance = resume.Inheritance(parts, loader.project, request.prefer)
            changes = inheritance.for_nodes(cluster.selected)
            shipment.addresses = {node: part.address for node, part in parts.items()} | shipment.addresses
            given.placement.findings.extend(warnings)
            given.say(inheritance.account(request.resume_job, changes))
        loaders, pins = (
            _with_packages(given, loader) if request.with_packages else (dict.fromkeys(cluster.selected, loader), [])
        )
        loaders.update({node: loaders[node].resuming(own, parts) for node, own in changes.items()})
        for node, own in loaders.items():
            shipment.blobs.update(own.blobs)
            shipment.wanted[node], shipment.limits[node] = list(own.blobs), cluster.settings[node].cache_gb * 10**9
        made = spec.of_a_script(cluster, request, list(found.command))
        made = replace(made, workdir=found.workdir, no_python=found.no_python, packages=pins)
        return Load(made, {node: own.cargo for node, own in loaders.items()}, shipment if shipment.blobs else None)

    def judge(self, stage: Stage, sequel: Sequel) -> Outcome:
        job = stage.job.id
        waiting_for = next((report.waiting_for for report in stage.reports.values()), "")
        detached = stage.request.detach and all(report.waiting_for for report in stage.reports.values())
        faults = stage.unreached if detached else verdict.judge(stage.reports, stage.unreached)
        warnings = verdict.forced(stage.reports) + verdict.slow_ranks(stage.reports) + stage.warnings
        outcome = Outcome(merged(faults + warnings), {"job": job})
        if outcome.ok and detached:
            doing = f"is waiting for {waiting_for}" if waiting_for else "is running"
            outcome.summary.append(f"Job {job} {doing}. Follow it: allready logs -f {job}")
        elif outcome.ok:
            outcome.summary.append(f"Job {job} succeeded. For its files: allready fetch {job}")
        elif stage.unreached and not stage.reports and stage.started:
            outcome.summary.append(f"Job {job} may well be running still. To pick it up again: allready logs -f {job}")
        return outcome


def _with_packages(given: Given, common: Loader) -> tuple[dict[str, Loader], list[str]]:
    """Nodes that differ in their Python or processor each get their own wheels."""
    wanted = requirements.read(given.request.job_requirements)
    wanted.requirements += given.request.job_packages
    by_base: dict[str, Loader] = {}
    pins: list[str] = []
    for base in given.installed.values():
        if repr(base) not in by_base:
            tree, own = overlay.build(wanted, base, given.cluster.shared.torch_index, given.say, pins)
            by_base[repr(base)] = common.with_packages(tree) if own else common
            pins += [pin for pin in own if pin not in pins]
    given.say(f"The job's packages: {', '.join(pins)}" if pins else "The nodes have the job's packages already.")
    return {node: by_base[repr(base)] for node, base in given.installed.items()}, pins


WORKLOAD = Script()
