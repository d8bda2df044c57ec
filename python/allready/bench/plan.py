"""What a benchmark runs on these nodes: its backend, and the rounds of its pairs."""

from allready.model.cluster import Cluster
from allready.model.findings import Finding


def backend(cluster: Cluster) -> tuple[str, list[Finding]]:
    without = [node for node in cluster.selected if not cluster.cards(node)]
    if len(without) in (0, len(cluster.selected)):
        return ("gloo" if without else "nccl"), []
    evidence = "Only some nodes have GPUs, and NCCL needs one for every rank: this run is Gloo, on CPUs."
    return "gloo", [Finding("gpu-count", "warning", without, evidence, "Leave these out (--limit) to measure NCCL.")]


def rounds(count: int) -> list[list[tuple[int, int]]]:
    """Every pair once, and no node twice in a round: a round-robin tournament."""
    seats = list(range(count + count % 2))  # with an odd count, whoever meets the extra seat rests
    found = []
    for _ in range(len(seats) - 1):
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        found.append([(min(pair), max(pair)) for pair in facing if max(pair) < count])
        seats.insert(1, seats.pop())
    return found
