"""The rank that the others wait for, step after step. Each rank times its own waiting, so no clocks are compared."""

from __future__ import annotations

import statistics

from .views import Alert, Group, View, named

# A stretch lasts at least this long, and this many steps. The same ranks must be late in several, one after another.
_STRETCH_SECONDS, _STRETCH_STOPS, _STRETCHES = 2, 3, 5
# The share of its time that a rank must cost the others: in each stretch, and on average.
_EACH, _AVERAGE = 0.2, 0.35
# With NCCL a rank can queue calls ahead of its GPU, and then seems to wait more than one that does not.
_AVERAGE_ON_GPUS = 0.5


class Slowness:
    def __init__(self) -> None:
        self._starts: dict[str, dict[int, Group]] = {}
        self._late: dict[str, list[tuple[list[int], float]]] = {}
        self._alerts: dict[str, Alert] = {}

    def judge(self, views: dict[int, View]) -> Alert | None:
        groups = {name: group.members for view in views.values() for name, group in view.groups.items()}
        for name in self._starts.keys() - groups.keys():
            for kept in (self._starts, self._late, self._alerts):
                kept.pop(name, None)
        for name, members in groups.items():
            if len(members) > 1 and all(rank in views and name in views[rank].groups for rank in members):
                self._follow(name, {rank: views[rank] for rank in members})
        return next(iter(self._alerts.values()), None)

    def _follow(self, name: str, views: dict[int, View]) -> None:
        now = {rank: view.groups[name] for rank, view in views.items()}
        start = self._starts.setdefault(name, now)
        if start.keys() != now.keys() or any(now[rank].watched < start[rank].watched for rank in now):
            self._starts[name] = now  # a new group of the same name
            return
        seconds = {rank: now[rank].watched - start[rank].watched for rank in now}
        if min(seconds.values()) < _STRETCH_SECONDS - 0.2:
            return
        shares = {rank: (now[rank].waited - start[rank].waited) / seconds[rank] for rank in now}
        late, cost = _least_waiting(shares)
        if max(now[rank].stops - start[rank].stops for rank in late) < _STRETCH_STOPS:
            return
        # A member that waits in one call all the while is not in step with the others, who have work of their own.
        if min(now[rank].steps - start[rank].steps for rank in now) < _STRETCH_STOPS - 1:
            self._starts[name] = now
            self._late.pop(name, None)
            return
        self._starts[name] = now
        history = self._late[name] = [*self._late.get(name, []), (late if cost >= _EACH else [], cost)][-_STRETCHES:]
        always = sorted(set(late).intersection(*(ranks for ranks, _ in history)))
        cost = statistics.mean(cost for _, cost in history)
        if always and len(history) == _STRETCHES and cost >= (_AVERAGE if "gloo" in name else _AVERAGE_ON_GPUS):
            self._alerts[name] = _alert([views[rank] for rank in always], cost)
        elif name in self._alerts and not any(set(ranks) & set(self._alerts[name].ranks) for ranks, _ in history):
            del self._alerts[name]


def _least_waiting(shares: dict[int, float]) -> tuple[list[int], float]:
    """The ranks below the widest gap, and how much less they wait than the rest."""
    order = sorted(shares, key=shares.__getitem__)
    cut = max(range(1, len(order)), key=lambda index: shares[order[index]] - shares[order[index - 1]])
    return order[:cut], shares[order[cut]] - shares[order[cut - 1]]


def _alert(late: list[View], cost: float) -> Alert:
    ranks, nodes = [view.rank for view in late], list(dict.fromkeys(view.node for view in late))
    places = " and ".join(f"{share:.0%} in {place}" for place, share in late[0].places.items() if share >= 0.15)
    evidence = f"The others wait for {named(ranks)} on {', '.join(nodes)}, which costs about {cost:.0%} of each step."
    evidence += f"\nOf the time in which it works, rank {ranks[0]} spends {places}." if places else ""
    fix = "Give the ranks equal work, or see what slows that node: its disk, a hot or older GPU, or other programs."
    return Alert("slow-rank", nodes, evidence, fix, ranks)
