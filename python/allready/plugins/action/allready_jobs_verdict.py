"""Puts together what the nodes answered about the user's jobs."""

from allready.jobs import ledger, verdict
from allready.jobs.reports import Report
from allready.model.codec import typed
from allready.model.findings import Outcome
from allready.plugins.step import Play, Step
from allready.readiness import access


class ActionModule(Step):
    def step(self, play: Play) -> object:
        verb, job = self._task.args["verb"], play.request.job or ""
        results = {node: play.result(node, "cluster_answer") or {"error": "no answer"} for node in play.selected}
        down = [access.no_answer(node, str(result["error"])) for node, result in results.items() if "error" in result]
        answers = {node: result for node, result in results.items() if "error" not in result}
        if verb == "list":
            return ledger.listing(
                {node: typed(own["jobs"], list[ledger.JobPart]) for node, own in answers.items()}, down
            )
        outcome = Outcome(
            ledger.absences(job, {node: own["nodes"] for node, own in answers.items()}, down), {"job": job}
        )
        taking_part = {node: own for node, own in answers.items() if own["nodes"]}
        if verb == "stop":
            stopped = any(own["stopped"] for own in taking_part.values())
            outcome.summary.append(f"Job {job} {'is stopped' if stopped else 'had already ended'}.")
        elif verb == "fetch":
            count = sum(own["files"] for own in taking_part.values())
            outcome.summary.append(f"{count} files are in {play.request.output or job}/, a directory for each node.")
        elif all(own["report"] for own in taking_part.values()):
            findings = verdict.judge(
                {node: typed(own["report"], Report) for node, own in taking_part.items()}, outcome.findings
            )
            stopped = all(finding.cause == "job-stopped" for finding in findings)
            outcome.findings = ledger.tolerated(findings) if stopped else findings
        return outcome
