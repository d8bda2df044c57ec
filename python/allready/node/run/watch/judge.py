"""The first node's judgement of the whole job: when to look closer, what to tell, and when to take it back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...rpc.protocol import load
from ..records import Job
from . import network, stalls
from .slowness import Slowness
from .stalls import NOTICE_SECONDS, Stall
from .views import Alert, View

_DOUBT_SECONDS = 30
# No sound first call of NCCL's takes longer.
_CONNECTING_SECONDS = 300
_TRIAL_AFTER, _TRIAL_SECONDS, _SILENT_SECONDS = 4, 9, 4


class Judge:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._homes = {rank: node for node, ranks in job.all_ranks.items() for rank in ranks}
        self._slowness = Slowness()
        self._now = 0.0
        self._stall: Stall | None = None
        self._last_seen = 0.0
        self._issued: dict[int, tuple[bool, int]] = {}
        self._told: Alert | None = None
        self._lines: set[str] = set()
        self._harmless: dict[str, float] = {}
        """The longest pause that has ended by itself, by each line at which it was seen."""
        self._doubted: set[str] = set()
        self._trial_began: float | None = None
        self._trial_ended = False
        self._network: Alert | None = None
        self._slow: Alert | None = None
        self._slow_told: set[int] = set()
        self._last_together: float | None = None
        self.notices: list[str] = []
        self.stuck_for = 0.0
        """For how long it is certain that no rank has got on."""

    def judge(self, heard: dict[str, tuple[float, dict[str, Any]]], now: float) -> dict[str, Any]:
        """From each node's latest word and its age, the word that goes back to all."""
        self._now = now
        fresh = {node: word for node, (age, word) in heard.items() if age < _SILENT_SECONDS}
        views = {own["rank"]: load(View, own) for word in fresh.values() for own in word.get("views", [])}
        views = {} if self._job.independent else views  # each node numbers its own
        self._find_homes(views)
        silent = [node for node in self._job.nodes if node in heard and node not in fresh]
        seconds = self._follow_stall(views, silent)
        trial = self._try_paths(fresh, silent)
        stuck = self._stuck()
        self.stuck_for = 0 if self._doubt() else min([seconds, *(view.still for view in views.values())])
        self._follow_slowness(views)
        self._follow_worlds([fresh.get(node, {}).get("alone", False) for node in self._job.nodes])
        suspicion = self._alert() if self._stall else None
        return {
            "trial": trial,
            "alerts": [vars(alert) for alert in (stuck, self._slow) if alert],
            "suspicion": suspicion and vars(suspicion),
            "doubt": "" if stuck else self._own_up(),
        }

    def _find_homes(self, views: dict[int, View]) -> None:
        """A node's command may start more ranks than it was told of, or fewer."""
        nodes = self._job.nodes
        if (size := max((view.world for view in views.values()), default=0)) and size != len(self._homes):
            self._homes = {rank: nodes[rank * len(nodes) // size] for rank in range(size)}
        self._homes.update({rank: view.node for rank, view in views.items() if self._homes.get(rank) != view.node})

    def _follow_stall(self, views: dict[int, View], silent: list[str]) -> float:
        """Returns how long the stall has lasted, if it still does."""
        earlier = self._stall
        if earlier and any(r in views and (views[r].joined, views[r].issued) != was for r, was in self._issued.items()):
            self._moved_on(earlier)
        # When torch gives up, the waiters end one by one. What was seen before that is the truth.
        elif earlier and any(r in views and _gave_up(views[r]) for r in earlier.waiters):
            held = any(r in views and _gave_up(views[r]) and views[r].frozen for r in earlier.waiters)
            ended = any(r in views and views[r].state == "ended" for r in earlier.waiters)
            return earlier.seconds + self._now - self._last_seen if held and not ended else 0
        found = stalls.diagnose(views, self._homes)
        if not found:
            return 0
        if silent and any(self._homes[rank] in silent for rank in found.alert.ranks):
            evidence = f"The others wait for the ranks on {', '.join(silent)}."
            found.alert, found.everyone = Alert("peer-lost", silent, evidence, "allready check"), True
            found.doubt, found.patience = "", stalls.RUNNING
        self._stall, self._last_seen = found, self._now
        involved = [views[rank] for rank in (*found.waiters, *found.alert.ranks) if rank in views]
        self._issued = {view.rank: (view.joined, view.issued) for view in involved if view.rank in found.waiters}
        self._issued.update({v.rank: (v.joined, v.issued) for v in involved if not v.frozen})
        if found.seconds >= NOTICE_SECONDS:  # the lines of a rank at work must not pass for familiar pauses
            self._lines |= {views[rank].line for rank in found.alert.ranks if rank in views} or {found.alert.cause}
        return found.seconds

    def _moved_on(self, stall: Stall) -> None:
        if self._told:
            self.notices.append(f"The job moves again, after {stall.waited:.0f} s.")
        if stall.waited >= stall.patience:
            self._slowness = Slowness()  # a few pauses are not a slow rank
        if stall.seconds >= stall.patience:
            self._harmless.update({line: max(stall.seconds, self._harmless.get(line, 0)) for line in self._lines})
        self._stall = self._told = self._network = self._trial_began = None
        self._lines, self._trial_ended = set(), False

    def _try_paths(self, fresh: dict[str, dict[str, Any]], silent: list[str]) -> dict[str, int] | None:
        """None for no trial; else the ports to call, which are given once every node has opened one."""
        stall, now = self._stall, self._now
        if not stall or not stall.everyone or stall.seconds < _TRIAL_AFTER or self._trial_ended:
            return None
        self._trial_began = self._trial_began or now
        found = {node: word["paths"] for node, word in fresh.items() if word.get("paths") is not None}
        if len(found) == len(fresh) or now - self._trial_began > _TRIAL_SECONDS:
            self._network, self._trial_ended = network.judge(found, silent), True
            return None
        ports = {node: word["port"] for node, word in fresh.items() if word.get("port")}
        return ports if len(ports) == len(fresh) else {}

    def _alert(self) -> Alert:
        assert self._stall
        alert = self._stall.alert
        if self._stall.everyone and self._network:
            return replace(self._network, evidence=f"{alert.evidence}\n{self._network.evidence}")
        if self._has_outlasted_connecting:
            alert = stalls.never_connected(alert)
        tried = self._stall.everyone and self._trial_ended and len(self._job.nodes) > 1
        return replace(
            alert, evidence=alert.evidence + ("\nNew TCP connections between the nodes work." if tried else "")
        )

    @property
    def _has_outlasted_connecting(self) -> bool:
        return bool(
            self._stall and self._stall.doubt == stalls.CONNECTING and self._stall.seconds >= _CONNECTING_SECONDS
        )

    def _doubt(self) -> str:
        """A fault in the network leaves none."""
        if not self._stall or (self._stall.everyone and self._network) or self._has_outlasted_connecting:
            return ""
        return self._stall.doubt

    def _follow_worlds(self, alone: list[bool]) -> None:
        if self._last_together is None or not all(alone) or len(alone) == 1 or self._job.independent:
            self._last_together = self._now
        elif self._now - self._last_together > _DOUBT_SECONDS and "alone" not in self._doubted:
            self._doubted.add("alone")
            self.notices.append(
                "Each node has a process group of its own. allready cannot tell whether that is only a first step.\n"
                "  If it is the training, stop the job: it will fail with separate-worlds unless the nodes join later."
            )

    def _own_up(self) -> str:
        """Says of a long wait that it may be sound. Each reason is told once in a job."""
        stall = self._stall
        if not stall or stall.waited < max(stall.patience, _DOUBT_SECONDS):
            return ""
        reason = self._doubt() or "a rank is still at work in Python, as in a long evaluation or in an endless loop"
        text = f"allready cannot tell whether the job is stuck, and ends nothing: {reason}.\n{self._alert().evidence}"
        if reason not in self._doubted:
            self._doubted.add(reason)
            self.notices.append(f"Some ranks have waited for {stall.waited:.0f} s. {text}".replace("\n", "\n  "))
        return text

    def _stuck(self) -> Alert | None:
        stall = self._stall
        if not stall or self._doubt() or (stall.everyone and not self._trial_ended):
            return None
        if stall.seconds < (stalls.RUNNING if self._network else stall.patience):
            return None
        alert, before = self._alert(), max(self._harmless.get(line, 0) for line in self._lines)
        if not self._told and stall.seconds < 2 * before and alert.cause == "rank-stuck":
            return replace(alert, familiar=True)
        if not self._told or (self._told.cause, self._told.nodes) != (alert.cause, alert.nodes):
            self._told = alert
            self._tell(alert, f"The job has stood still for {stall.seconds:.0f} s.\n")
        return alert

    def _follow_slowness(self, views: dict[int, View]) -> None:
        self._slow = self._slowness.judge(views)
        if self._slow and not self._slow_told.issuperset(self._slow.ranks):
            self._slow_told.update(self._slow.ranks)
            self._tell(self._slow, "")

    def _tell(self, alert: Alert, opening: str) -> None:
        heading = f"warning: {alert.cause}" + (f" on {', '.join(alert.nodes)}" if alert.nodes else "")
        body = f"\n{opening}{alert.evidence}\nFix: {alert.fix}\nFor every rank's line: allready inspect {self._job.id}"
        self.notices.append(heading + body.replace("\n", "\n  "))


def _gave_up(waiter: View) -> bool:
    """Some of torch's calls hold the GIL while they wait, so a frozen rank that is still in one has not."""
    return waiter.still < 2 or waiter.state in ("stopped", "ended") or (waiter.frozen and not waiter.call)
