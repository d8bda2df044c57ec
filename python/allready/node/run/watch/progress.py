"""One rank's progress, pieced together from samples of its stack and its answers about what torch has counted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from . import recorder
from .recorder import RECORDERS, Dump
from .stacks import Frame, Stack
from .views import Call, Group, View

# Reading the calls holds the rank's GIL for some hundredths of a second, so it waits until the rank stands still.
_LOOK_AFTER_SECONDS = 4
_MOST_GROUPS, _MOST_CALLS = 24, 96
# A loop that waits or spins is seen at fewer lines than this.
_LINES_AT_WORK = 4
_NOT_COLLECTIVES = ("send", "recv", "group")  # in their names, as in batch_isend_irecv and new_group


class Progress:
    def __init__(self, rank: int, node: str, now: float) -> None:
        self._view = View(rank, node)
        self.stack = Stack()
        self._sampled = self._heard = self._moved = self._call_began = now
        self._seen_at: dict[Frame, float] = {}
        self._places: dict[str, float] = {}
        self._uses_graphs = self._has_nccl = False
        self._groups: dict[str, Group] = {}
        self._backends: dict[str, str] = {}
        self._sequences: dict[str, int | None] = {}
        self._idle_at: dict[str, int | None] = {}
        self._by_last_call: list[str] = []
        """These five are by the group's name."""
        self._counters: dict[str, dict[str, tuple[int, int]]] = {}
        self._unreadable: set[str] = set()
        self._calls: list[Call] = []
        self._calls_read = self._calls_wanted = self._asked_all = -1.0

    def want_calls(self, now: float) -> None:
        self._calls_wanted = now

    def question(self, now: float) -> dict[str, Any]:
        """Only a recorder whose counters move is asked for its calls: otherwise they may point to freed CUDA events."""
        in_use = [name for name, counters in self._counters.items() if counters]
        # A call can end with no counter moving, so unfinished ones are read again.
        stale = self._calls_read < self._moved or any(not call.done for call in self._calls)
        due = stale and now - max(self._moved, self._calls_read) >= _LOOK_AFTER_SECONDS
        with_calls = due or self._calls_wanted > self._calls_read
        if everything := with_calls or now - self._asked_all > 1 or not self._view.joined:
            self._asked_all = now
        recorders = [name for name in RECORDERS if name not in self._unreadable] if everything else in_use
        return {"recorders": recorders, "calls": in_use if with_calls else None, "groups": everything}

    def take(self, now: float, stack: Stack | None, answer: dict[str, Any] | None) -> None:
        """A rank that is stopped, or holds the GIL, gives no answer."""
        if stack:
            self._see(now, stack)
        if answer:
            self._hear(now, answer)
            self._tally(min(now - self._sampled, 1))
        self._sampled = now

    def view(self, now: float) -> View:
        view = replace(self._view, line=self.stack.line, call=self.stack.call, stack=self.stack.listing)
        view.still, view.mute, view.in_call = now - self._moved, now - self._heard, now - self._call_began
        roamed = next(iter(self._seen_at.values())) if len(self._seen_at) == _LINES_AT_WORK else self._moved
        view.rests = min(view.still, now - roamed)
        importing = self.stack.passes_through("<frozen importlib")
        view.doing = "in its data loader" if self.stack.loading else "importing" if importing else ""
        view.may_wait = self.stack.may_wait(self._on_gpu)
        view.recorder = self._is_recorded() if view.joined else None
        mixed = any("gloo" in backend and "nccl" in backend for backend in self._backends.values())
        view.unseen = view.joined and (
            not view.recorder or self._uses_graphs or mixed or None in self._sequences.values()
        )
        recent = [name for name in self._by_last_call if name in self._groups][-_MOST_GROUPS:]
        view.groups = {self._key(name): replace(self._groups[name]) for name in recent}
        total, places = sum(self._places.values()), sorted(self._places.items(), key=lambda item: -item[1])
        view.places = {place: round(seconds / total, 2) for place, seconds in places[:2] if total}
        if self._calls_read >= self._moved or self._calls_read >= self._calls_wanted > now - 2:
            view.calls = self._with_unrecorded_calls(view.call)
        may_use_nccl = self._on_gpu or (self._has_nccl and "group" in view.call)
        settled = any(call.recorded and call.number > 1 for call in view.unfinished)
        view.connecting = (
            may_use_nccl and bool(view.call) and not (settled or self.stack.passes_through("/rendezvous.py"))
        )
        return view

    @property
    def _on_gpu(self) -> bool:
        return any("nccl" in backend for backend in self._backends.values())

    def _key(self, name: str) -> str:
        return f"{'nccl' if 'nccl' in self._backends.get(name, '') else 'gloo'}:{name}"

    def _see(self, now: float, stack: Stack) -> None:
        if stack.call != self.stack.call:
            self._call_began = now
        self.stack = stack
        self._uses_graphs = self._uses_graphs or stack.passes_through("/torch/cuda/graphs.py")
        self._seen_at.pop(stack.frames[0], None)
        self._seen_at[stack.frames[0]] = now
        self._seen_at = dict(list(self._seen_at.items())[-_LINES_AT_WORK:])

    def _hear(self, now: float, answer: dict[str, Any]) -> None:
        self._heard, self._has_nccl = now, answer["has_nccl"]
        if "groups" in answer:
            self._backends = {name: backend for name, (backend, _) in answer["groups"].items()}
            self._groups = {
                name: replace(self._groups.get(name, Group([])), members=members)
                for name, (_, members) in answer["groups"].items()
            }
        dumps = {name: recorder.read(name, text) for name, text in answer["dumps"].items()}
        self._unreadable.update(name for name, dump in dumps.items() if not dump)
        counters = {**self._counters, **{name: dump.counters if dump else {} for name, dump in dumps.items()}}
        sequences = answer["sequences"]
        if sequences != self._sequences or _issued(counters) != _issued(self._counters):
            self._view.issued += 1
        if sequences != self._sequences or any(own != self._counters.get(name, {}) for name, own in counters.items()):
            self._moved = now
        called = [name for name, count in sequences.items() if count and count != self._sequences.get(name)]
        self._by_last_call = [name for name in self._by_last_call if name in sequences and name not in called] + called
        for name in self._groups.keys() & called:
            self._groups[name].steps += 1
        self._sequences, self._counters = sequences, counters
        self._view.joined = self._view.joined or bool(sequences)
        if answer["with_calls"]:
            self._keep_calls(now, [dump for dump in dumps.values() if dump])

    def _keep_calls(self, now: float, dumps: list[Dump]) -> None:
        calls = [call for dump in dumps for call in dump.calls][-_MOST_CALLS:]
        if self._calls_read >= self._moved and calls != self._calls:
            self._moved = now
        self._calls, self._calls_read = calls, now

    def _tally(self, seconds: float) -> None:
        behind = [name for name, counters in self._counters.items() if any(a != b for a, b in counters.values())]
        # Only the classic recorder can be taken at its word. Gloo's counter is that of whichever call ended last,
        # which need not be the latest, and the newer NCCL recorders are late.
        waits = any(name == "classic" or self.stack.may_wait(name != "gloo") for name in behind)
        idle = not waits and set(behind) <= {"gloo"}
        for name, group in self._groups.items():
            group.watched += seconds
            group.waited += seconds * waits
            if idle and self._idle_at.get(name) != self._sequences.get(name):
                group.stops += 1
        self._idle_at = self._sequences if idle else self._idle_at
        if self._view.joined and not waits and (place := self.stack.line):
            places = sorted(self._places.items(), key=lambda item: -item[1])[:20]
            self._places = {earlier: share * 0.9**seconds for earlier, share in places}
            self._places[place] = self._places.get(place, 0) + seconds

    def _is_recorded(self) -> bool:
        """Whether each backend has a recorder that answers and, once a first call is over, also counts."""
        for name, count in self._sequences.items():
            own = [r for r in RECORDERS if self._key(name).startswith(recorder.family(r)) and r not in self._unreadable]
            if not own or ((count or 0) > 1 and name in self._backends and not any(map(self._counters.get, own))):
                return False
        return True

    def _with_unrecorded_calls(self, current: str) -> list[Call]:
        """A group counts a call as it begins, so a count ahead of the recorder is a call that it lacks.

        Only with NCCL: Gloo counts sends and receives too.
        """
        calls = list(self._calls)
        inside = bool(current) and not any(word in current for word in _NOT_COLLECTIVES) and all(c.done for c in calls)
        for name in self._by_last_call[-_MOST_GROUPS:]:
            group, number = self._key(name), self._sequences[name] or 0
            if group.startswith("nccl") and all(call.number < number for call in calls if call.group == group):
                waits = inside and name == self._by_last_call[-1]
                calls.append(Call(group, number, current if waits else "a collective", done=not waits, recorded=False))
        return calls


def _issued(counters: dict[str, dict[str, tuple[int, int]]]) -> list[int]:
    return [issued for own in counters.values() for issued, _ in own.values()]
