"""`provision` on someone else's Slurm. It writes only in the user's own directories."""

from dataclasses import dataclass, replace
from pathlib import Path

from ansible import constants

from allready.ansible.following import JobStep
from allready.ansible.holding import call, held
from allready.ansible.remote import HOURS
from allready.ansible.step import PerNode, cluster_of, say
from allready.config.scope import Scope
from allready.files import paths
from allready.files.shipment import Blob, Shipment, Waybill, dispatch
from allready.files.wheels.cache import WheelCache
from allready.jobs.schedulers import site_slurm
from allready.model.cluster import Cluster
from allready.model.errors import Refusal
from allready.model.findings import Finding, Outcome
from allready.model.lock import EnvironmentStep
from allready.node import site
from allready.node.rpc import protocol
from allready.node.setup import environments
from allready.node.site import Kind, Record
from allready.node.survey import Survey
from allready.provision import site as planner

_LOOKING_MINUTES, _BUILDING_MINUTES = 5, 30


@dataclass(frozen=True)
class SitePlan:
    record: Record
    summary: str
    environment: EnvironmentStep | None = None
    waybill: Waybill | None = None


class ActionModule(JobStep):
    def plan(self, scope: Scope, surveys: PerNode[Survey]) -> SitePlan | Outcome:
        login, dry = cluster_of(scope, surveys), self._task.check_mode
        partition, root = site_slurm.partition(login, scope.request), login.shared.site_directory
        if not login.shared.installs_torch:
            site_slurm.require_environment(login, scope.request)
            return Outcome(summary=["allready_env names your own environment. `allready check` tries it on the nodes."])
        record = self.call(60, site.remembered, root)
        if dry and partition.name not in record.partitions:
            self.result["changed"] = True
            return Outcome(summary=[f"provision would look at a node of {partition.name}, and build torch for it."])
        if not dry:
            record.partitions[partition.name] = self._look(login, scope)
        kinds = {f"{kind.node} of {name}": kind for name, own in record.partitions.items() for kind in own}
        cache = WheelCache(login.shared.torch_index, login.shared.packages, say, dry)
        stack, wanted = planner.plan(login, kinds, self.call(120, site.pythons), cache)
        record.state = login.state.amended(stack=stack).as_text()
        summary = f"torch {stack.torch}+{stack.variant} in {root}/env, for {'; '.join(map(str, kinds.values()))}."
        wheels = [*wanted.wheels, *filter(None, [wanted.installer])]
        if (lacking := self.call(HOURS, site.lacking_wheels, root, wanted.identity, wheels)) is None:
            return SitePlan(record, summary)
        blobs = {own.sha256: Blob(own.size, str(paths.stored(own))) for own in wheels if own.file in lacking}
        shipment = Shipment("wheels", "home", blobs, {self.node: list(blobs)})
        shipment.limits[self.node] = login.shared.cache_gb * 10**9
        waybill = dispatch(shipment, Path(constants.DEFAULT_LOCAL_TMP)) if blobs and not dry else None
        return SitePlan(record, summary, wanted, waybill)

    def _look(self, login: Cluster, scope: Scope) -> list[Kind]:
        """At one node for each type of GPU in the partition, since only a node knows its driver."""
        request, found = replace(scope.request, nodes=1), []
        types = list(site_slurm.partition(login, request).gpus) if login.shared.device != "cpu" else []
        has_chosen = site_slurm.asks_for_gpus([*login.shared.slurm_options, *request.sbatch_options])
        for name in types if len(types) > 1 and not has_chosen else [""]:
            own = replace(
                request, sbatch_options=(*request.sbatch_options, *([f"--gres=gpu:{name}:1"] if name else []))
            )
            with held(self, login, site_slurm.for_a_trial(login, own, 1, _LOOKING_MINUTES), "a look at it") as hold:
                found.append(hold.first(120, call(site.kind)))
            if types and not found[-1].gpus.reading.cards:
                evidence = f"Slurm gave a GPU there, and nvidia-smi shows none ({found[-1].gpus.reading.failure})."
                fix = "Tell the site's staff. To use another node: --sbatch=--exclude=NODE"
                raise Refusal(Finding("driver-missing", "error", hold.nodes, evidence, fix))
        return found

    def build(self, scope: Scope, surveys: PerNode[Survey], plan: SitePlan, depots: PerNode[str]) -> Outcome:
        """On a compute node: unpacking gigabytes is no work for a login node, and torch is tried where it will run."""
        login, wanted = cluster_of(scope, surveys), plan.environment
        root = login.shared.site_directory
        if wanted:
            self.result.update(changed=True, diff=protocol.diff(f"{root}/env", wanted.earlier_pins, wanted.pins))
        if self._task.check_mode:
            return Outcome(summary=[plan.summary])
        if wanted and wanted.installer:
            parts = (wanted.identity, wanted.python, wanted.wheels, wanted.installer, depots.of(self.node, ""))
            batch = site_slurm.for_a_trial(login, replace(scope.request, nodes=1), 1, _BUILDING_MINUTES)
            with held(self, login, batch, "building the environment") as hold:
                in_use = self.call(120, site.environments_in_use)
                hold.first(_BUILDING_MINUTES * 60, call(environments.build, root, *parts, in_use=in_use))
        self.call(60, site.remember, root, plan.record)
        return Outcome(summary=[plan.summary, "Next: allready bench"])
