"""`launch --resume`: whether an earlier job can be gone on from, and which files each node starts with."""

import shlex
from dataclasses import dataclass

from allready.config.request import PROJECT, Request
from allready.jobs import ledger
from allready.model.errors import InputError, Refusal
from allready.model.findings import Finding
from allready.node.run import merge, origin
from allready.node.run.depot.trees import Entry
from allready.node.run.merge import File
from allready.node.run.origin import ABSENT
from allready.node.run.outputs import Output, Outputs

Changes = dict[str, tuple[str, Output] | None]
"""To the user's project, by path: a node and its copy, or None for a file that is to go."""


def parts(
    request: Request, answers: dict[str, Outputs], down: list[Finding]
) -> tuple[dict[str, Outputs], list[Finding]]:
    """With a part missing, the script could start from an old checkpoint, or from pieces of one."""
    job = request.resume_job or ""
    ledger.absences(job, {node: own.nodes for node, own in answers.items()}, down)
    found = {node: own for node, own in answers.items() if own.nodes}
    if any(own.running for own in found.values()):
        raise InputError(f"Job {job} is still running, so its files may change.", f"First: allready stop {job}")
    ledger.require_its_nodes(job, request, found)
    faults = [ledger.not_fetched(node, own.missed) for node, own in found.items() if own.missed]
    faults += ledger.parts_missing(job, merge.absent(list(found.values())), request.without)
    if errors := [finding for finding in faults if finding.severity == "error"]:
        raise Refusal(*errors)
    return found, faults


@dataclass
class Inheritance:
    parts: dict[str, Outputs]
    project: dict[str, Entry]
    """Its files, by path."""
    prefer: tuple[str, ...]

    def __post_init__(self) -> None:
        self.files = merge.merge(self.parts)
        self._preferred = merge.named(self.prefer, self.parts)

    def for_nodes(self, nodes: list[str]) -> dict[str, Changes]:
        """The first node takes the place of the earlier job's first, and so on, as far as they go."""
        earlier = merge.in_rank_order(self.parts)
        return {
            node: self._changes(node, [*self._preferred, *earlier[place : place + 1]])
            for place, node in enumerate(nodes)
        }

    def account(self, job: str, changes: dict[str, Changes]) -> str:
        written = {path for own in changes.values() for path, change in own.items() if change}
        differing = [path for path, file in self.files.items() if file.differs]
        whose = " or ".join([*self._preferred, "the node whose place it takes"])
        note = f"\nThese differ between its nodes, so each node gets the copy of {whose}: {merge.listed(differing)}."
        return f"Resuming with the {len(written)} files that {job} wrote." + (note if differing else "")

    def _changes(self, node: str, deciders: list[str]) -> Changes:
        changes: Changes = {}
        undecided, contested = [], []
        for path, file in self.files.items():
            holder = file.first_of(deciders) if file.differs else next(iter(file.copies))
            copy, ours = file.copies[holder] if holder else None, self._ours(path, file)
            if ours != file.sent and PROJECT in self.prefer:
                continue
            if not (holder and copy):
                undecided.append(path)
            elif ours not in (file.sent, copy.version) and copy.version != file.sent and not self._preferred:
                contested.append(path)
            elif copy.version != file.sent:
                changes[path] = (holder, copy.output) if copy.output else None
        self._refuse(undecided, f"The nodes changed these in different ways, and nothing tells which {node} is to get")
        self._refuse(contested, "Both the job and your project have changed these")
        return self._without_clashes(changes, deciders)

    def _ours(self, path: str, file: File) -> str:
        """The version that the project has now."""
        if not (entry := self.project.get(path)):
            return ABSENT
        unchanged = file.sent == origin.version_by_time(entry.modified)
        return file.sent if unchanged else origin.version(entry.digest, entry.executable, entry.link)

    def _without_clashes(self, changes: Changes, deciders: list[str]) -> Changes:
        """Where one has a file and another a directory of that name."""
        sources = {**dict.fromkeys(self.project, PROJECT), **{path: own and own[0] for path, own in changes.items()}}
        present = [path for path, source in sources.items() if source]
        for path in sorted(merge.in_the_way(present)):
            below = [other for other in present if other.startswith(f"{path}/")]
            holders = [{PROJECT} if sources[own] == PROJECT else set(self.files[own].copies) for own in (path, *below)]
            # A node's place decides only between nodes.
            usable = [
                *([PROJECT] if PROJECT in self.prefer else []),
                *(self._preferred if {PROJECT} in holders else deciders),
            ]
            if not (winner := next((own for own in usable if any(own in side for side in holders)), None)):
                self._refuse([path], "This is a file in one place, and a directory in another")
            changes.update(dict.fromkeys(below if winner in holders[0] else [path]))
        return changes

    def _refuse(self, paths: list[str], why: str) -> None:
        if paths:
            file = self.files.get(paths[0])
            holder = shlex.quote(next(iter(file.copies if file else self.parts)))
            fix = (
                f"Say whose copies count: --prefer NODE for a node's, as in --prefer {holder}, or --prefer project for "
                "your own. You can give both. `allready fetch --merge` brings every copy to look at."
            )
            raise Refusal(Finding("files-differ", "error", [], f"{why}: {merge.listed(paths)}.", fix))
