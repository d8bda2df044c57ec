"""Follows one playbook run, and makes an outcome of it even if the playbook gave none."""

import re
from collections import deque
from dataclasses import replace
from typing import IO, Any

from allready.model.causes import Cause
from allready.model.codec import typed
from allready.model.findings import Finding, Outcome, merged
from allready.readiness import access
from allready.runner import complaints
from allready.runner.progress import Progress

_ENDINGS = {
    "runner_on_ok": "ok",
    "runner_on_failed": "failed",
    "runner_on_unreachable": "unreachable",
    "runner_on_skipped": None,
}
# Tasks that decide, for all nodes at once, and say nothing about the node that they happen to run for.
_CONTROLLER_TASK = re.compile(
    r"allready_(request|\w+_(plan|verdict|roll_call)|report)|.*(include|import)_\w+|.*validate_argument_spec"
)


class Events:
    def __init__(self, progress: Progress, log: IO[str], dry: bool) -> None:
        self._progress, self._log, self._dry = progress, log, dry
        self._failures: list[Finding] = []
        self._said: deque[str] = deque(maxlen=200)
        self._began = False
        self.published: Outcome | None = None
        self.pid: int | None = None
        self.job: str | None = None
        self.changes: dict[str, int] = {}

    def from_plugin(self, kind: str, value: Any) -> None:
        if kind == "outcome":
            self.published = typed(value, Outcome)
        elif kind == "job":
            self.job = value
        elif kind == "log":
            self._progress.log(value)
        else:
            self._progress.note(value)

    def from_runner(self, event: dict[str, Any]) -> bool:
        kind, data = event["event"], event.get("event_data", {})
        if printed := event.get("stdout", "").replace("\r\n", "\n"):
            print(printed, file=self._log, flush=True)
            self._said.append(printed)
        self.pid = self.pid or event.get("pid")
        if kind == "playbook_on_task_start":
            self._began = True
            self._said.clear()
        node, task = data.get("host", ""), data.get("task", "")
        on_node = not _CONTROLLER_TASK.fullmatch(data.get("task_action", ""))
        if kind == "runner_on_start" and on_node:
            self._progress.started(node, task)
        elif kind in _ENDINGS:
            self._ended(_ENDINGS[kind], node, task, data, on_node)
        return False  # ansible-runner need not store the event

    def outcome(self, status: int, log_path: str) -> Outcome:
        outcome = self.published or Outcome()
        explained = {node for failure in self._failures for node in failure.nodes}
        # The playbook only knows that a node dropped out; the events say why.
        own = [f for f in outcome.findings if f.cause != "task-failed" or not explained.issuperset(f.nodes)]
        failures = [replace(f, fix=f"{f.fix} The full log is {log_path}") for f in self._failures]
        outcome.findings = merged(failures + own)
        if status and outcome.ok:
            evidence = complaints.summary("\n".join(self._said)) or f"Ansible ended with status {status}."
            # Before the first task, Ansible has read nothing but the user's inventory and options.
            cause: Cause = "task-failed" if self._began else "bad-input"
            fix = "" if self._began else "Correct the inventory or the options. "
            outcome.findings.insert(0, Finding(cause, "error", [], evidence, f"{fix}The full log is {log_path}"))
        return outcome

    def _ended(self, word: str | None, node: str, task: str, data: dict[str, Any], on_node: bool) -> None:
        result = data.get("res") or {}
        if word == "ok" and result.get("changed"):
            word = "to change" if self._dry else "changed"
            self.changes[node] = self.changes.get(node, 0) + 1
        if on_node:
            self._progress.finished(node, task, "failed" if "error" in result else word)
        for item in result.get("results", [result]) if word == "to change" else []:
            self._progress.diff(item.get("diff", []))
        # A survey's failures come back as the playbook's own findings.
        tolerated = data.get("ignore_errors") or data.get("task_action") == "allready_survey" or result.get("reported")
        if word == "unreachable" and not tolerated:
            self._failures.append(access.no_access(node, _reason(result)))
        elif word == "failed" and not tolerated:
            if re.search("sudo.*password|deserialization failed", _reason(result)):
                self._failures.append(access.no_access(node, _reason(result)))
                return
            cause: Cause = "disk-full" if "No space left" in _reason(result) else "task-failed"
            evidence = f"{task}: {_reason(result)}"
            self._failures.append(
                Finding(cause, "error", [node] if on_node else [], evidence, "Correct that, and run it again.")
            )


def _reason(result: dict[str, Any]) -> str:
    failed = next((item for item in result.get("results", []) if item.get("failed")), result)
    said = [str(failed[key]).strip() for key in ("msg", "stderr", "module_stderr") if failed.get(key)]
    return "\n".join(said)[-1500:] or "no reason was given"
