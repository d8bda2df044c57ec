"""What a job wrote: reading it for a job that resumes it, and copying it to this machine."""

import re
from pathlib import Path

from allready.ansible.remote import HOURS, NodeStep
from allready.ansible.step import PerNode, say
from allready.config.request import Request
from allready.config.scope import Scope
from allready.files.fetch import Fetch, logs_directory, merged_names, own_names, superseded, verified
from allready.jobs import ledger
from allready.model.findings import Outcome
from allready.node.run import merge, outputs
from allready.node.run.outputs import Outputs
from allready.node.run.records import News
from allready.node.system import NodeError


class ActionModule(NodeStep):
    tolerant = True

    def written(self, job: str) -> Outputs:
        return self.call(HOURS, outputs.listing, job, self.node)

    def left_behind(self, job: str, written: PerNode[Outputs]) -> list[Outputs]:
        """One node looks for the parts of those that did not answer."""
        parts = {node: own for node, own in written.values.items() if own.nodes}
        absent = merge.absent(list(parts.values())) if self.node == next(iter(parts), None) else []
        return self.call(HOURS, outputs.left_behind, job, absent, self.node) if absent else []

    def copy(self, request: Request, selected: list[str], written: PerNode[Outputs]) -> News:
        job, part = request.job or "", written.of(self.node, Outputs(None, ""))
        if not part.nodes:
            return News(None)
        if request.merge_nodes:
            parts = _chosen(written, selected)
            ledger.require_its_nodes(job, request, parts)
            trees = merged_names(job, parts, merge.named(request.prefer, parts))
        else:
            trees = {self.node: own_names(job, part)}
        logs = logs_directory([wanted.output for files in trees.values() for wanted in files.values()])

        def download(path: str, to: str) -> None:
            plain = re.fullmatch(r"[\w./=+,-]+", path, re.ASCII)
            self.download(
                f"{part.directory}/{path}" if plain else self.call(60, outputs.alias, part.directory, path), to
            )

        def read(paths: list[str]) -> list[str | None]:
            return self.call(600, outputs.contents, part.directory, paths)

        fetch = Fetch(job, part, self._destination(request), read, download)
        try:
            fetch.run(trees.get(self.node, {}), logs, f"{self.node}-" if request.merge_nodes else "")
        except OSError as error:
            raise NodeError(f"On this machine: {error}") from None
        for note in fetch.notes[:10]:
            say(f"{self.node}: {note}")
        return News(
            part.nodes, files=fetch.count, missed=fetch.missed, beside=fetch.beside, moved=fetch.moved, name=part.name
        )

    def acknowledge(self, request: Request, written: PerNode[Outputs]) -> None:
        """Tells the node what the user has now. In one tree, that may have come from another node."""
        job, parts = request.job or "", _chosen(written, list(written.values))
        held = verified(job, parts[self.node], self._destination(request))
        held |= superseded(self.node, parts) if request.merge_nodes else {}
        self.call(120, outputs.note_fetched, job, self.node, held)

    def verdict(self, scope: Scope, news: PerNode[News], written: PerNode[Outputs]) -> Outcome:
        parts, down = ledger.answered(scope.request.job or "", news.values, news.absences(scope.selected))
        passed_over = [node for node in scope.settings if node not in scope.selected]
        return ledger.fetched(scope.request, parts, _chosen(written, scope.selected), down, passed_over)

    def _destination(self, request: Request) -> Path:
        top = Path(request.output or request.job or "").expanduser()
        return top if request.merge_nodes else top / self.node


def _chosen(written: PerNode[Outputs], selected: list[str]) -> dict[str, Outputs]:
    return {node: own for node, own in written.values.items() if own.nodes and node in selected}
