"""What a job wrote: reading it for a job that resumes it, and copying it to this machine."""

import re
from pathlib import Path

from allready.ansible.remote import HOURS, NodeStep
from allready.ansible.step import PerNode, say
from allready.config.request import Request
from allready.config.scope import Scope
from allready.files.brought import Brought
from allready.files.fetch import Fetch, fetched_name, logs_directory, merged_names
from allready.jobs import ledger, merge
from allready.model.findings import Outcome
from allready.node.run import outputs
from allready.node.run.outputs import Output, Outputs
from allready.node.run.records import News
from allready.node.system import NodeError


class ActionModule(NodeStep):
    tolerant = True

    def written(self, job: str) -> Outputs:
        return self.call(HOURS, outputs.listing, job, self.node, True)

    def left_behind(self, job: str, written: PerNode[Outputs]) -> list[Outputs]:
        """One node looks for the parts of those that did not answer."""
        parts = {node: own for node, own in written.values.items() if own.nodes}
        absent = merge.absent(list(parts.values())) if self.node == next(iter(parts), None) else []
        return self.call(HOURS, outputs.left_behind, job, absent, self.node) if absent else []

    def copy(self, request: Request, selected: list[str], written: PerNode[Outputs]) -> News:
        destination = Path(request.output or request.job or "").expanduser()
        if request.merge_nodes:
            return self._fetch_merged(request, destination, written, selected)
        return self._fetch_own(request.job or "", destination)

    def acknowledge(self, request: Request, written: PerNode[Outputs]) -> None:
        """Tells the node what the user has now. In one tree, that may have come from another node."""
        destination = Path(request.output or request.job or "").expanduser()
        receipts = Brought(destination if request.merge_nodes else destination / self.node).receipts()
        versions, own = {receipt.version for receipt in receipts}, written.values.get(self.node)
        alike = [output.mark for output in (own.files if own else []) if output.link or output.digest in versions]
        self.call(120, outputs.note_fetched, request.job or "", self.node, [*(r.source for r in receipts), *alike])

    def verdict(self, scope: Scope, news: PerNode[News], written: PerNode[Outputs]) -> Outcome:
        parts, down = ledger.answered(scope.request.job or "", news.values, news.absences(scope.selected))
        return ledger.fetched(scope.request, parts, _chosen(written, scope.selected), down)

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
