"""Listing, reading, stopping and fetching the user's jobs. The truth about them is on the nodes."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from allready.ansible.following import JobStep
from allready.ansible.remote import HOURS
from allready.ansible.step import PerNode, say
from allready.config.request import Request
from allready.config.scope import Scope
from allready.files.brought import Brought
from allready.files.fetch import Fetch, fetched_name, logs_directory, merged_names
from allready.jobs import ledger, merge, verdict
from allready.model.findings import Outcome
from allready.node.run import board, expiry, intervention, outputs, stakes, store
from allready.node.run.board import Board
from allready.node.run.outputs import Output, Outputs
from allready.node.run.records import Excerpt, JobPart, News
from allready.node.run.stakes import Stakes
from allready.node.run.watch import inspection
from allready.node.run.watch.inspection import Inspection
from allready.node.system import NodeError
from allready.report import ranks

Verb = Literal["logs", "stop", "fetch"]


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

    def written(self, job: str) -> Outputs:
        return self.call(HOURS, outputs.listing, job, self.node, True)

    def left_behind(self, job: str, written: PerNode[Outputs]) -> list[Outputs]:
        """One node looks for the parts of those that did not answer."""
        parts = {node: own for node, own in written.values.items() if own.nodes}
        absent = merge.absent(list(parts.values())) if self.node == next(iter(parts), None) else []
        return self.call(HOURS, outputs.left_behind, job, absent, self.node) if absent else []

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

    def ask(
        self, verb: Verb, request: Request, patience: int | None, selected: list[str], written: PerNode[Outputs]
    ) -> News:
        job = request.job or ""
        if verb == "logs":
            excerpt = Excerpt(list(request.log_ranks), request.log_tail)
            return self.follow_job(job, excerpt, request.follow, patience, known=False)
        if verb == "fetch":
            destination = Path(request.output or job).expanduser()
            return (
                self._fetch_merged(request, destination, written, selected)
                if request.merge_nodes
                else self._fetch_own(job, destination)
            )
        news = self.stop_job(job, request.grace)
        self.result["changed"] = news.was_running
        return news

    def intervene(self, request: Request, news: News) -> None:
        """Stops another user's job, as root."""
        if news.foreign and news.foreign.may_have_sudo:
            self.call(HOURS, intervention.stop, request.job or "", news.foreign.asker, request.grace)
            self.result["changed"] = True

    def acknowledge(self, request: Request, written: PerNode[Outputs]) -> None:
        """Tells the node what the user has now. In one tree, that may have come from another node."""
        destination = Path(request.output or request.job or "").expanduser()
        receipts = Brought(destination if request.merge_nodes else destination / self.node).receipts()
        versions, own = {receipt.version for receipt in receipts}, written.values.get(self.node)
        alike = [output.mark for output in (own.files if own else []) if output.link or output.digest in versions]
        self.call(120, outputs.note_fetched, request.job or "", self.node, [*(r.source for r in receipts), *alike])

    def verdict(
        self, verb: Verb, scope: Scope, news: PerNode[News], intervened: PerNode[None], written: PerNode[Outputs]
    ) -> Outcome:
        job, members = scope.request.job or "", {node: own.nodes for node, own in news.values.items()}
        foreign = {node: own.foreign for node, own in news.values.items() if own.foreign}
        if foreign and not any(members.values()):
            return ledger.intervention(job, foreign, intervened.absences(foreign), news.absences(scope.selected))
        outcome = Outcome(ledger.absences(job, members, news.absences(scope.selected)), {"job": job})
        parts = {node: own for node, own in news.values.items() if own.nodes}
        if verb == "stop":
            stopped = any(own.was_running for own in parts.values())
            outcome.summary.append(f"Job {job} {'is stopped' if stopped else 'had already ended'}.")
            outcome.findings += verdict.forced({node: own.report for node, own in parts.items() if own.report})
        elif verb == "fetch":
            outcome = ledger.fetched(scope.request, parts, _chosen(written, scope.selected), outcome.findings)
        elif all(own.report for own in parts.values()):
            findings = verdict.judge({own.name: own.report for own in parts.values() if own.report}, outcome.findings)
            stopped = all(finding.cause == "job-stopped" for finding in findings)
            outcome.findings = ledger.tolerated(findings) if stopped else findings
        return outcome

    def _fetch_own(self, job: str, destination: Path) -> News:
        found = self.call(3600, outputs.listing, job, self.node, False)
        files = {fetched_name(output): output for output in found.files}
        return self._fetch(files, found, destination / self.node, logs_directory(found.files), "")

    def _fetch_merged(
        self, request: Request, destination: Path, written: PerNode[Outputs], selected: list[str]
    ) -> News:
        found, parts = written.of(self.node, Outputs(None, "")), _chosen(written, selected)
        if parts:
            ledger.require_its_nodes(request.job or "", request, parts)
        files = merged_names(merge.merge(parts), merge.named(request.prefer, parts))
        logs = logs_directory([output for own in files.values() for output in own.values()])
        return self._fetch(files.get(self.node, {}), found, destination, logs, f"{self.node}-")

    def _fetch(self, files: dict[str, Output], found: Outputs, destination: Path, logs: str, prefix: str) -> News:
        if not found.nodes:
            return News(None)

        def download(path: str, to: str) -> None:
            plain = re.fullmatch(r"[\w./=+,-]+", path, re.ASCII)
            self.download(
                f"{found.directory}/{path}" if plain else self.call(60, outputs.alias, found.directory, path), to
            )

        fetch = Fetch(destination, lambda paths: self.call(600, outputs.contents, found.directory, paths), download)
        try:
            fetch.run(files, found, logs, prefix)
        except OSError as error:
            raise NodeError(f"On this machine: {error}") from None
        for note in fetch.notes[:10]:
            say(f"{self.node}: {note}")
        return News(found.nodes, files=fetch.count, missed=fetch.missed, beside=fetch.beside, name=found.name)


def _chosen(written: PerNode[Outputs], selected: list[str]) -> dict[str, Outputs]:
    return {node: own for node, own in written.values.items() if own.nodes and node in selected}
