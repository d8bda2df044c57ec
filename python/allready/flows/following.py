"""Showing a job's lines as they come, and waiting for its end."""

import os
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

from allready.diagnose import access
from allready.flows import listing
from allready.flows.nodes import Node
from allready.flows.session import Session
from allready.jobs import ledger, verdict
from allready.model.findings import Finding, Outcome
from allready.node.run import control
from allready.node.run import logs as log_files
from allready.node.run.reports import Excerpt, News
from allready.node.system import NodeError

_SLICE_BYTES = 1 << 15
_POLL_SECONDS = 12
# Between two polls of a job that prints all the time.
_PAUSE_SECONDS = 0.2
_LONGEST_OUTAGE = 1800
_OUTAGE_AFTER_THE_END = 120
# A node that has just booted may lack its homes for a while. But fail2ban bans after five refusals.
_MOST_REFUSALS = 3
_PAUSE_AFTER_A_REFUSAL = 20


def logs(session: Session) -> Outcome:
    """Shows the job's lines and, if it has failed, why. That it was stopped is no error here."""
    request = session.request
    outcome = _judged(*_read(session, Excerpt(list(request.log_ranks), request.log_tail), request.follow))
    if all(finding.cause == "job-stopped" for finding in outcome.findings):
        outcome.findings = ledger.tolerated(outcome.findings)
    return outcome


def lines_only(session: Session) -> Outcome:
    """Shows the job's lines. Only a node that does not answer is an error."""
    request = session.request
    job, _, down = _read(session, Excerpt(list(request.log_ranks), request.log_tail), request.follow)
    return Outcome(down, {"job": job})


def wait(session: Session) -> Outcome:
    """Waits for the job's end. Anything but success is an error."""
    return _judged(*_read(session, None, wait=True))


def news_of(session: Session, job: str) -> tuple[dict[str, News], list[Finding]]:
    """Returns how it stands on its nodes, and the verdict if it has ended."""
    _, parts, down = _read(session, None, wait=False, given=job)
    return parts, _judged(job, parts, down).findings


def _read(
    session: Session, lines: Excerpt | None, wait: bool, given: str = ""
) -> tuple[str, dict[str, News], list[Finding]]:
    """Returns the job's id, the last news from each of its nodes, and findings about those that are silent."""
    scope = session.scope
    (job,) = listing.identify(session, [given or session.request.job or ""])
    follower = Follower(session, job, lines, wait)
    news = session.each(
        "Reading the job's logs", scope.selected, lambda node: follower.follow(node, scope.settings[node.name].patience)
    )
    return job, *ledger.answered(job, news.values, news.absences(scope.selected))


def _judged(job: str, parts: dict[str, News], down: list[Finding]) -> Outcome:
    reports = {news.name: news.report for news in parts.values() if news.report}
    has_ended = all(news.report for news in parts.values())
    return Outcome(verdict.judge(reports, down) if has_ended else down, {"job": job})


class Follower:
    """Follows one job, in a thread for each node. Without `wait`, it reads only what is there already."""

    def __init__(self, session: Session, job: str, lines: Excerpt | None, wait: bool) -> None:
        self._reporter = session.reporter
        self._job = job
        self._lines = lines
        self._wait = wait
        self._has_ended_somewhere = threading.Event()
        self.nodes: list[str] = []
        """The job's. They get fewer when Slurm has chosen among them."""

    def follow(self, node: Node, patience: float | None, rejoin: float = 0, has_answered: bool = False) -> News:
        """Returns when the job has ended there, or without `wait` when it has shown what was there at first.

        A node that stops answering is tried again for `patience` seconds, and for as long again as the job waits for it
        to `rejoin`. With no patience, the job may outlast a long outage.
        """
        offsets: dict[str, int] | None = {} if self._lines else None
        lines = self._lines or Excerpt()
        heard = time.monotonic()
        is_away = False
        name = ""
        refusals = 0
        ends: dict[str, int] | None = None
        while not name or name in self.nodes:
            try:
                news = self._poll(node, offsets, lines)
                if not news.nodes:
                    return news
                self.nodes = min(self.nodes or news.nodes, news.nodes, key=len)
                name = news.name
                if is_away:
                    self._reporter.note(f"{node.name} answers this machine again.")
                is_away = False
                refusals = 0
                has_answered = True
                rejoin = news.rejoin_seconds
                offsets = news.offsets
                lines = self._show(node, news, lines)
                heard = time.monotonic()
            except NodeError as error:
                usual = _OUTAGE_AFTER_THE_END if self._has_ended_somewhere.is_set() else _LONGEST_OUTAGE
                limit = (patience or usual) + rejoin
                if not (self._wait and has_answered) or error.kind != "connection" or time.monotonic() - heard > limit:
                    raise
                is_refused = access.no_access(node.name, str(error)).obstacle == "login"
                refusals += is_refused
                if refusals == _MOST_REFUSALS:
                    raise
                if not is_away:
                    self._reporter.note(
                        f"{node.name} does not answer this machine. Trying again for up to {limit:g} s."
                    )
                is_away = True
                time.sleep(_PAUSE_AFTER_A_REFUSAL if is_refused else 1)
                node.try_again()
                continue
            if news.report:
                self._has_ended_somewhere.set()
                return news
            ends = news.ends if ends is None else ends
            has_caught_up = news.was_running and all((offsets or {}).get(log, 0) >= ends[log] for log in ends)
            if not self._wait and (has_caught_up or not (news.lines or news.backlog)):
                return news
            if self._wait and news.lines and not news.backlog:
                time.sleep(_PAUSE_SECONDS)
        return News(None)

    def _poll(self, node: Node, offsets: dict[str, int] | None, lines: Excerpt) -> News:
        seconds = _POLL_SECONDS if self._wait else 0
        return node.ask(seconds + 30 if self._wait else 75, control.poll, self._job, node.name, offsets, seconds, lines)

    def _show(self, node: Node, news: News, lines: Excerpt) -> Excerpt:
        """Shows the news, and moves its offsets on past the backlog. Returns what to ask for next."""
        for name, text in news.lines.items():
            self._reporter.output(_source(node, news, name), text)
        if news.remark not in ("", lines.remark):
            self._reporter.note(news.remark)
        for name, count in news.backlog.items():
            self._catch_up(node, news, name, count)
        return replace(lines, remark=news.remark)

    def _catch_up(self, node: Node, news: News, name: str, count: int) -> None:
        """Shows a long stretch of a log."""
        assert news.offsets is not None
        offsets = news.offsets
        start, source = offsets.setdefault(name, 0), _source(node, news, name)
        for piece in node.stream(75, log_files.pieces, f"{news.directory}/{name}", start, start + count):
            offsets[name] += len(piece)
            for lines in _in_slices(piece):
                self._reporter.output(source, lines.decode(errors="replace"))


def _in_slices(piece: bytes) -> Iterator[bytes]:
    """Cuts at line ends. Marking lines copies them several times, which is three times as fast in small amounts."""
    start = 0
    while start < len(piece):
        end = piece.find(b"\n", start + _SLICE_BYTES) + 1 or len(piece)
        yield piece[start:end]
        start = end


def _source(node: Node, news: News, name: str) -> str:
    """Returns a name such as n1:0 for a log file."""
    place, file = os.path.split(name)
    return f"{news.sources.get(place) or node.name}:{file.removesuffix('.log').removeprefix('rank-')}"
