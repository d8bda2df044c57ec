"""Turns the nodes' reports into the job's outcome, or asks for the job that should follow."""

from allready.bench import investigation
from allready.bench.history import Record
from allready.check import rpc
from allready.jobs import verdict
from allready.jobs.reports import Report
from allready.model.codec import typed
from allready.model.findings import Finding, Outcome, merged
from allready.node.jobs.records import Job
from allready.plugins.step import Play, Step
from allready.readiness import access


class ActionModule(Step):
    def step(self, play: Play) -> object:
        jobs = play.shared("cluster_plan", "jobs", dict[str, Job])
        warnings = play.shared("cluster_plan", "findings", list[Finding])
        job, reports, unreached = next(iter(jobs.values())), {}, []
        for node in jobs:
            followed = play.result(node, "cluster_follow") or {"error": "it dropped out of the play"}
            if "report" in followed:
                reports[node] = typed(followed["report"], Report)
            elif "error" in followed:
                unreached.append(access.no_answer(node, str(followed["error"])))
        if job.kind == "rpc":
            return rpc.judge(list(jobs), reports, unreached, play.shared("cluster_verdict", "so_far", Outcome))
        if job.kind == "script":
            return _script_outcome(job, reports, unreached, warnings, play.request.detach)
        earlier = None if job.kind == "bench" else play.shared("cluster_verdict", "so_far", Record)
        stage = investigation.Stage(play.cluster(), play.request, jobs, reports, unreached, warnings)
        record, following = investigation.advance(stage, earlier, play.identities())
        return (
            {"next": following, "so_far": record} if following else investigation.conclude(record, play.request.accept)
        )


def _script_outcome(
    job: Job, reports: dict[str, Report], unreached: list[Finding], warnings: list[Finding], detached: bool
) -> Outcome:
    outcome = Outcome(
        merged([*(unreached if detached else verdict.judge(reports, unreached)), *warnings]), {"job": job.id}
    )
    if outcome.ok and detached:
        outcome.summary.append(f"Job {job.id} is running. Follow it: allready logs -f {job.id}")
    elif outcome.ok:
        outcome.summary.append(f"Job {job.id} succeeded. For its files: allready fetch {job.id}")
    return outcome
