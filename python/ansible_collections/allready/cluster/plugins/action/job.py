"""Running one job: the user's script, or one of allready's own."""

from dataclasses import dataclass, replace
from pathlib import Path

from ansible import constants

from allready import workloads
from allready.ansible import channel
from allready.ansible.following import JobStep
from allready.ansible.remote import HOURS
from allready.ansible.step import PerNode, cluster_of, say
from allready.config.scope import Scope
from allready.files.shipment import Waybill, dispatch
from allready.jobs import roster, schedulers, selection
from allready.jobs.roster import Roster
from allready.jobs.stage import Stage
from allready.model.errors import Refusal
from allready.model.findings import Finding, Outcome, merged
from allready.model.wording import counted
from allready.node.run import control, expiry, start, turns
from allready.node.run.depot.trees import Cargo
from allready.node.run.expiry import Cleared
from allready.node.run.outputs import Outputs
from allready.node.run.records import Excerpt, Job, Report
from allready.node.run.slurm import submission
from allready.node.survey import Survey
from allready.node.system import NodeError, amount
from allready.report import text
from allready.workloads.base import Given, Sequel
from allready.workloads.packages import Packages


@dataclass(frozen=True)
class JobPlan:
    sequel: Sequel
    roster: Roster
    nodes: dict[str, Job]
    """Without their roster."""
    cargo: dict[str, Cargo]
    waybill: Waybill | None
    warnings: list[Finding]
    submitter: str | None = None
    """The node that hands the job to Slurm, once all have it."""


class ActionModule(JobStep):
    tolerant = True

    def plan(
        self,
        scope: Scope,
        surveys: PerNode[Survey],
        sequel: Sequel | None,
        packages: PerNode[Packages | None],
        earlier: PerNode[Outputs],
        left_behind: PerNode[list[Outputs]],
    ) -> JobPlan:
        cluster = cluster_of(scope, surveys)
        sequel = sequel or Sequel(workloads.asked_for(scope.request).name)
        workload = workloads.ALL[sequel.kind]
        request = workload.amended(
            replace(scope.request, wait_for_gpus=scope.request.wait_for_gpus and scope.must_queue)
        )
        placement = workload.place(cluster, request, sequel.verbs)
        placement.findings.extend(selection.stale(scope.stale))
        if request.with_packages and (absent := packages.absences(cluster.selected)):
            raise Refusal(*absent)
        given = Given(cluster, request, placement, Path(constants.DEFAULT_LOCAL_TMP), say)
        given.packages = {
            node: own for node in cluster.selected if request.with_packages and (own := packages.values[node])
        }
        given.earlier = earlier.values | {own.name: own for parts in left_behind.values.values() for own in parts}
        given.silent = [
            finding for finding in earlier.absences(earlier.failures) if finding.nodes[0] not in given.earlier
        ]
        load = workload.load(given)
        scheduler = schedulers.of(cluster.shared)
        jobs, identity = workload.jobs(given, load.spec, scheduler), load.spec.id
        say(f"Job {identity}: {scheduler.in_words(cluster, request, placement)}{workload.remark}")
        if placement.findings and not scope.trial:  # the verdict may be weeks away
            say(text.render(Outcome(placement.findings)))
        if not channel.send("job", identity):
            # Ansible runs no task after Ctrl-C, so say this first.
            say(f"To stop it, with the same inventory: ansible-playbook allready.cluster.stop -e job={identity}")
        cargo = {node: load.cargo.get(node, Cargo()) for node in jobs}
        waybill = dispatch(load.shipment, given.work) if load.shipment else None
        submitter = next((node for node, job in jobs.items() if job.batch and job.batch.seated), None)
        return JobPlan(sequel, *roster.taken_from(jobs), cargo, waybill, placement.findings, submitter)

    def lay_out(self, job: Job, cargo: Cargo, depots: PerNode[str], keep_days: int | None) -> None:
        """Apart from the start, since large files take longer on one node than the others would wait for it."""
        cargo = replace(cargo, root=depots.of(self.node, ""))
        self._tell_of(self.call(HOURS, start.lay_out, job, cargo, keep_days), keep_days)

    def arrived(self, nodes: list[str], laid_out: PerNode[None]) -> Outcome | None:
        """Speaks only to refuse."""
        missed = laid_out.absences(nodes)
        return Outcome(merged(missed), summary=["The job was not started."]) if missed else None

    def _tell_of(self, cleared: Cleared, keep_days: int | None) -> None:
        if cleared.deleted:
            why = (
                f"untouched for over {keep_days} days"
                if keep_days
                else f"fetched, and untouched for {expiry.DAYS} days"
            )
            say(f"{self.node}: deleted the files of {', '.join(cleared.deleted)}, {why}.")
        if cleared.kept:
            size, jobs = amount(sum(cleared.kept.values())), counted(len(cleared.kept), "old job")
            say(f"{self.node} keeps {size} of {jobs} that you have not fetched. `allready jobs` says how to free that.")

    def start(self, job: Job, cargo: Cargo | None, keep_days: int | None, detach: bool) -> None:
        """Returns at once: no task may wait for a peer that Ansible has not reached. Small cargo comes along."""
        if cargo:
            # A user's first container may have to load the image, and copy it.
            cleared, kept = self.call(3700 if job.container else 300, start.lay_out_and_start, job, cargo, keep_days)
            self._tell_of(cleared, keep_days)
        else:
            kept = self.call(300, start.start, job)
        if detach and not kept:
            raise NodeError("The user's systemd did not take the job. Try there: systemctl --user status")
        self.result["changed"] = True

    def submit(self, job: Job, started: PerNode[None]) -> None:
        if not started.absences(job.nodes):
            self.call(300, submission.submit, job)

    def roll_call(self, started: PerNode[None], submitted: PerNode[None], nodes: list[str]) -> bool:
        return not (started.absences(nodes) or submitted.failures)

    def follow(self, job: Job, all_started: bool, detach: bool) -> Report | None:
        if not all_started:
            self.stop_job(job.id, None)
            return None
        if detach:
            seconds = job.join_seconds + 3 * turns.HOLD_SECONDS
            return self.call(seconds + 60, control.await_turn, job.id, self.node, seconds)
        lines = Excerpt() if workloads.ALL[job.kind].shows_output else None
        return self.follow_job(job.id, lines, True, job.patience_seconds, rejoin=job.rejoin_seconds).report

    def verdict(
        self,
        scope: Scope,
        surveys: PerNode[Survey],
        plan: JobPlan,
        started: PerNode[None],
        submitted: PerNode[None],
        ended: PerNode[Report | None],
        last_try: bool,
    ) -> Outcome | Sequel:
        reports = {node: report for node in plan.nodes if (report := ended.values.get(node))}
        unstarted = started.absences(plan.nodes) or submitted.absences(submitted.failures)
        unreached = unstarted or ended.absences(plan.nodes)
        cluster, request = cluster_of(scope, surveys), scope.request
        jobs = plan.roster.put_into(plan.nodes)
        stage = Stage(cluster, request, jobs, reports, unreached, plan.warnings, not unstarted, scope.identities)
        if request.any_nodes and stage.was_overtaken and not (last_try or plan.sequel.benchmark):
            return Sequel(plan.sequel.kind, again=True)
        return workloads.ALL[plan.sequel.kind].judge(stage, plan.sequel)
