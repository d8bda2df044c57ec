"""Listing, reading and stopping the user's jobs. The truth about them is on the nodes."""

from dataclasses import replace

from allready.ansible.following import JobStep
from allready.ansible.remote import HOURS
from allready.ansible.step import PerNode
from allready.config.request import Request
from allready.config.scope import Scope
from allready.jobs import ledger, verdict
from allready.model.findings import Outcome
from allready.node.run import board, expiry, intervention, stakes, store
from allready.node.run.board import Board
from allready.node.run.records import Excerpt, JobPart, News
from allready.node.run.stakes import Stakes
from allready.node.run.watch import inspection
from allready.node.run.watch.inspection import Inspection
from allready.report import ranks


class ActionModule(JobStep):
    tolerant = True

    def parts(self) -> list[JobPart]:
        return self.call(120, store.listing, self.node)

    def parts_and_their_fate(self, keep_days: int | None) -> list[JobPart]:
        return self.call(600, expiry.listing, self.node, keep_days)

    def identify(self, scope: Scope, parts: PerNode[list[JobPart]], resuming: bool) -> Scope:
        request, given = scope.request, scope.request.resume_job if resuming else scope.request.job
        job = ledger.identify(given or "", parts.values, parts.absences(parts.failures))
        request = replace(request, resume_job=job) if resuming else replace(request, job=job)
        return replace(scope, request=request, needs_id=False)

    def stakes(self, request: Request) -> Stakes:
        return self.call(120, stakes.survey, request.leaving_user, self.node)

    def consent(self, stakes: PerNode[Stakes]) -> Outcome | None:
        """Speaks only to refuse. A node that does not answer is not changed either."""
        down = [own for own in stakes.absences(stakes.failures) if own.obstacle != "dead"]
        return Outcome(findings) if (findings := down + ledger.at_stake(stakes.values)) else None

    def board(self) -> Board:
        return self.call(60, board.look)

    def listing(self, scope: Scope, parts: PerNode[list[JobPart]], boards: PerNode[Board]) -> Outcome:
        return ledger.listing(parts.values, parts.absences(scope.selected), boards.values)

    def inspect(self, job: str) -> Inspection:
        return self.call(75, inspection.inspect, job, self.node)

    def ranks(self, scope: Scope, seen: PerNode[Inspection]) -> Outcome:
        return ranks.outcome(scope.request.job or "", seen.values, seen.absences(scope.selected))

    def logs(self, request: Request, patience: int | None) -> News:
        excerpt = Excerpt(list(request.log_ranks), request.log_tail)
        return self.follow_job(request.job or "", excerpt, request.follow, patience, known=False)

    def logged(self, scope: Scope, news: PerNode[News]) -> Outcome:
        parts, findings = ledger.answered(scope.request.job or "", news.values, news.absences(scope.selected))
        if all(own.report for own in parts.values()):
            findings = verdict.judge({own.name: own.report for own in parts.values() if own.report}, findings)
            findings = ledger.tolerated(findings) if all(f.cause == "job-stopped" for f in findings) else findings
        return Outcome(findings, {"job": scope.request.job})

    def stop(self, request: Request) -> News:
        news = self.stop_job(request.job or "", request.grace)
        self.result["changed"] = news.was_running
        return news

    def intervene(self, request: Request, news: News) -> None:
        """Stops another user's job, as root."""
        if news.foreign and news.foreign.may_have_sudo:
            self.call(HOURS, intervention.stop, request.job or "", news.foreign.asker, request.grace)
            self.result["changed"] = True

    def stopped(self, scope: Scope, news: PerNode[News], intervened: PerNode[None]) -> Outcome:
        job, down = scope.request.job or "", news.absences(scope.selected)
        foreign = {node: own.foreign for node, own in news.values.items() if own.foreign}
        if foreign and not any(own.nodes for own in news.values.values()):
            return ledger.intervention(job, foreign, intervened.absences(foreign), down)
        parts, findings = ledger.answered(job, news.values, down)
        findings += verdict.forced({node: own.report for node, own in parts.items() if own.report})
        state = "is stopped" if any(own.was_running for own in parts.values()) else "had already ended"
        return Outcome(findings, {"job": job}, [f"Job {job} {state}."])
