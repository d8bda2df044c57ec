"""From a job that has ended to the command's outcome, or to the job that must follow."""

from dataclasses import dataclass

from allready.bench import burn_in, investigation
from allready.bench.burn_in import BurnIn
from allready.bench.history import Record
from allready.bench.investigation import Stage
from allready.jobs import verdict
from allready.launch import rpc
from allready.model.findings import Outcome, merged
from allready.node.run.records import JobKind


@dataclass(frozen=True)
class Sequel:
    """A job to run, with what is known so far."""

    kind: JobKind
    benchmark: Record | None = None
    check: Outcome | None = None
    verbs: dict[str, bool] | None = None
    """Whether each node's probe found the RDMA libraries."""
    again: bool = False
    """Another launch took the free nodes first, so they are to be chosen anew."""


def after(stage: Stage, sequel: Sequel, identities: dict[str, str]) -> Sequel | Outcome | Record | BurnIn:
    """`stage` is how `sequel`'s job went. A Record or a BurnIn is still to be compared and stored."""
    if stage.request.any_nodes and sequel.kind in ("script", "bench") and _was_overtaken(stage):
        return Sequel(sequel.kind, again=True)
    if sequel.kind == "script":
        return _script_outcome(stage)
    if stage.request.burn_in and sequel.kind == "bench":
        return burn_in.record(stage, identities)
    if sequel.kind == "rpc":
        return rpc.judge(list(stage.jobs), stage.reports, stage.unreached, sequel.check or Outcome())
    record, following = investigation.advance(stage, sequel.benchmark, identities)
    return Sequel(following, record) if following else record


def _was_overtaken(stage: Stage) -> bool:
    return any(report.ending and report.ending.busy for report in stage.reports.values())


def _script_outcome(stage: Stage) -> Outcome:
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
