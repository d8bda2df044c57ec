"""Running one job: the user's script, or one of allready's own."""

from dataclasses import dataclass, replace

from allready.ansible import channel, loading
from allready.ansible.following import JobStep
from allready.ansible.remote import HOURS
from allready.ansible.step import PerNode, cluster_of, say
from allready.bench import burn_in, investigation
from allready.bench import plan as bench
from allready.bench.burn_in import BurnIn
from allready.bench.history import Record
from allready.config.scope import Scope
from allready.files import history
from allready.files.shipment import Waybill
from allready.jobs import plan, selection
from allready.launch import rpc, sequence
from allready.launch.sequence import Sequel
from allready.model import runtime
from allready.model.findings import Finding, Outcome, merged
from allready.model.wording import amount, counted
from allready.node.run import control, expiry, installed, start, turns
from allready.node.run.depot.trees import Cargo
from allready.node.run.expiry import Cleared
from allready.node.run.installed import Installed
from allready.node.run.outputs import Outputs
from allready.node.run.records import Excerpt, Job, Report
from allready.node.survey import Survey
from allready.node.system import NodeError
from allready.report import text


@dataclass(frozen=True)
class JobPlan:
    sequel: Sequel
    nodes: dict[str, Job]
    cargo: dict[str, Cargo]
    waybill: Waybill | None
    warnings: list[Finding]


class ActionModule(JobStep):
    tolerant = True

    def installed(self, scope: Scope, surveys: PerNode[Survey]) -> Installed:
        cluster = cluster_of(scope, surveys)
        where = runtime.python(cluster, self.node), runtime.container(cluster, self.node)
        return self.call(3700, installed.installed, *where)

    def plan(
        self,
        scope: Scope,
        surveys: PerNode[Survey],
        sequel: Sequel | None,
        bases: PerNode[Installed],
        earlier: PerNode[Outputs],
        left_behind: PerNode[list[Outputs]],
    ) -> JobPlan:
        cluster, request = cluster_of(scope, surveys), scope.request
        sequel = sequel or Sequel("script" if request.script else "bench")
        if sequel.kind not in ("script", "bench"):
            request = replace(request, nproc_per_node=(1,), share_gpus=request.share_gpus or sequel.kind == "rpc")
        request = replace(request, wait_for_gpus=request.wait_for_gpus and scope.must_queue)
        placement = plan.place(cluster, request, sequel.verbs)
        placement.findings.extend(selection.stale(scope.stale))
        cargo, waybill = dict.fromkeys(cluster.selected, Cargo()), None
        if sequel.kind == "script":
            earlier.values.update({own.name: own for parts in left_behind.values.values() for own in parts})
            program, cargo, waybill = loading.load(cluster, request, placement, bases, earlier)
        elif sequel.kind == "rpc":
            program = rpc.program(cluster)
        elif request.burn_in:
            program, request = burn_in.program(cluster, request), replace(request, job_name=burn_in.NAME)
        else:
            program = bench.program(sequel.kind, cluster, request, placement)
        jobs = plan.jobs(cluster, request, placement, program)
        identity = jobs[cluster.selected[0]].id
        purpose = {"fabric": ", one a node", "pairs": ", in pairs", "rpc": ", for RPC"}.get(sequel.kind, "")
        say(f"Job {identity}: {counted(placement.world_size, 'rank')} on {', '.join(cluster.selected)}{purpose}")
        if sequel.kind == "script" and placement.findings:  # the verdict may be weeks away
            say(text.render(Outcome(placement.findings)))
        if not channel.send("job", identity):
            # Ansible runs no task after Ctrl-C, so say this first.
            say(f"To stop it, with the same inventory: ansible-playbook allready.cluster.stop -e job={identity}")
        return JobPlan(sequel, jobs, cargo, waybill, placement.findings)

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

    def roll_call(self, started: PerNode[None], nodes: list[str]) -> bool:
        return not started.absences(nodes)

    def follow(self, job: Job, all_started: bool, detach: bool) -> Report | None:
        if not all_started:
            self.stop_job(job.id, None)
            return None
        if detach:
            seconds = job.join_seconds + 3 * turns.HOLD_SECONDS
            return self.call(seconds + 60, control.await_turn, job.id, self.node, seconds)
        lines = Excerpt() if job.kind == "script" or job.name == burn_in.NAME else None
        return self.follow_job(job.id, lines, True, job.patience_seconds, rejoin=job.rejoin_seconds).report

    def verdict(
        self,
        scope: Scope,
        surveys: PerNode[Survey],
        plan: JobPlan,
        started: PerNode[None],
        ended: PerNode[Report | None],
    ) -> Outcome | Sequel:
        reports = {node: report for node in plan.nodes if (report := ended.values.get(node))}
        unreached = started.absences(plan.nodes) or ended.absences(plan.nodes)
        stage = investigation.Stage(
            cluster_of(scope, surveys),
            scope.request,
            plan.nodes,
            reports,
            unreached,
            plan.warnings,
            not started.absences(plan.nodes),
        )
        following = sequence.after(stage, plan.sequel, scope.identities)
        if isinstance(following, BurnIn):
            burns, damaged = history.load(BurnIn)
            outcome = burn_in.conclude(following, burns)
        elif isinstance(following, Record):
            earlier, damaged = history.load(Record)
            outcome = investigation.conclude(following, scope.request.accept, earlier)
        else:
            return following
        history.save(following)
        outcome.findings += damaged
        return outcome
