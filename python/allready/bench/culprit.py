"""Who is slow? From the pairs' measurements to a node, a path, the whole fabric or the software."""

from dataclasses import dataclass, replace

from allready.bench.speed import Line, mbit
from allready.model.causes import Cause, described
from allready.model.findings import Finding, Severity

# A pair stands out below this share of the best.
_STANDS_OUT = 0.6
# With no line rate to go by, only a wide gap counts: virtual NICs share processors, and vary with their load.
_STANDS_OUT_UNAIDED = 0.25
_FOR_RDMA = "See to GPUDirect, the MTU and the NICs' firmware. On RoCE, try --env NCCL_IB_QPS_PER_CONNECTION=4."


@dataclass(frozen=True)
class Pair:
    nodes: tuple[str, str]
    busbw: float | None
    """GB/s; None where it hung or failed."""
    tcp: float
    """The slower direction of a raw transfer."""
    error: str | None = None


@dataclass(frozen=True)
class Alone:
    kind: str
    rate: float | None = None
    error: str | None = None


def judge(pairs: list[Pair], alone: dict[str, Alone], line: Line | None, short: bool) -> list[Finding]:
    """`short` says that the whole cluster's run fell below the line's threshold."""
    best = max((pair.busbw or 0 for pair in pairs), default=0)
    bar = min(best * _STANDS_OUT, line.floor) if line else best * _STANDS_OUT_UNAIDED
    if line and best >= line.floor * 1.2:  # some pairs are clearly good, so all that fall short stand out
        bar = line.floor
    slow = [pair for pair in pairs if pair.busbw is None or pair.busbw < bar]
    if slow and len(slow) < len(pairs):
        return _outliers(pairs, slow, alone, best)
    if slow:
        return [_finding("slow-unexplained", "error", [], f"No pair finished an all-reduce: {slow[0].error}")]
    if not short or line is None:
        return []
    rates = (
        f"all-reduce {mbit(best)} and raw TCP {mbit(max(pair.tcp for pair in pairs))} at best, on a "
        f"{mbit(line.rate)} line"
    )
    if weak := _weak_alone(alone, line.rate):
        return [
            _finding("slow-node", "error", weak, f"It is slow even alone, without the network. Pairs give {rates}.")
        ]
    if best >= line.floor:
        evidence = (
            f"Every pair is fine ({rates}), but all together are not: a shared uplink, or traffic that has passed."
        )
        return [_finding("slow-unexplained", "warning", [], evidence)]
    if all(pair.tcp >= _tcp_floor(line) for pair in pairs):
        found = _finding("slow-software", "warning", [], f"Only the software is slow, not the wire: {rates}.")
        return [found if line.fabric.startswith("TCP") else replace(found, fix=_FOR_RDMA)]
    if len(pairs) == 1:
        evidence = f"The wire is slow: {rates}. Two nodes cannot tell a slow node from a slow path; a third can."
        return [_finding("slow-link", "error", list(pairs[0].nodes), evidence)]
    return [_finding("slow-fabric", "error", [], f"Every pair is slow, and so is the wire: {rates}.")]


def _tcp_floor(line: Line) -> float:
    # TCP does not fill an RDMA line even when that is healthy.
    return line.floor if line.fabric.startswith("TCP") else min(line.floor, 1.0)


def _outliers(pairs: list[Pair], slow: list[Pair], alone: dict[str, Alone], best: float) -> list[Finding]:
    found, nodes = [], list(dict.fromkeys(node for pair in pairs for node in pair.nodes))
    guilty = [node for node in nodes if all(pair in slow for pair in pairs if node in pair.nodes)]
    for node in guilty:
        own = [pair for pair in slow if node in pair.nodes]
        where = " It is slow alone too, so look at the machine." if node in _weak_alone(alone, best) else ""
        evidence = f"{node} is slow with every peer: {_rates(own)}, where other pairs reach {mbit(best)}.{where}"
        found.append(_finding("slow-node", "error", [node], evidence))
    links = [pair for pair in slow if not set(pair.nodes) & set(guilty)]
    if len(links) > 3:
        named = ", ".join("-".join(pair.nodes) for pair in links[:8])
        evidence = f"{len(links)} paths are slow, as across a weak uplink between switches: {named}. {_rates(links)}."
        return [
            *found,
            _finding("slow-link", "error", [n for n in nodes if any(n in p.nodes for p in links)], evidence),
        ]
    for pair in links:
        evidence = (
            f"The path between {' and '.join(pair.nodes)} is slow: {_rates([pair])}, where other pairs reach "
            f"{mbit(best)}."
        )
        found.append(_finding("slow-link", "error", list(pair.nodes), evidence))
    return found


def _rates(pairs: list[Pair]) -> str:
    finished = [pair.busbw for pair in pairs if pair.busbw is not None]
    reduced = f"all-reduce {mbit(max(finished))}" if finished else f"the all-reduce failed ({pairs[0].error})"
    return f"{reduced}, raw TCP {mbit(max(pair.tcp for pair in pairs))}"


def _weak_alone(alone: dict[str, Alone], enough: float) -> list[str]:
    """Beside nodes that ran the same kind of test. One that reaches `enough` holds nobody back, as PCIe by NVLink."""
    best = {own.kind: own.rate or 0 for own in sorted(alone.values(), key=lambda own: own.rate or 0)}
    return [node for node, own in alone.items() if (own.rate or 0) < min(enough, _STANDS_OUT_UNAIDED * best[own.kind])]


def _finding(cause: Cause, severity: Severity, nodes: list[str], evidence: str) -> Finding:
    return Finding(cause, severity, nodes, evidence, described()[cause].fix)
