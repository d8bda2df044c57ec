"""The benchmark's command on each node."""

import json

from allready.bench import rails
from allready.config.request import Request
from allready.jobs import plan as jobs
from allready.model import runtime
from allready.model.cluster import Cluster
from allready.model.findings import Finding
from allready.network.rails import for_tensors
from allready.node.run.records import JobKind

_PAIR_SECONDS = 20


def backend(cluster: Cluster) -> tuple[str, list[Finding]]:
    without = [node for node in cluster.selected if not cluster.cards(node)]
    if len(without) in (0, len(cluster.selected)):
        return ("gloo" if without else "nccl"), []
    evidence = "Only some nodes have GPUs, and NCCL needs one for every rank: this run is Gloo, on CPUs."
    return "gloo", [Finding("gpu-count", "warning", without, evidence, "Leave these out (--limit) to measure NCCL.")]


def program(kind: JobKind, cluster: Cluster, request: Request, placement: jobs.Placement) -> jobs.Program:
    nodes, timeout, patience = cluster.selected, cluster.shared.timeout, jobs.join_seconds(cluster)
    chosen = {
        name: getattr(request, name) for name in ("min_bytes", "max_bytes", "factor", "iterations", "warmup", "seconds")
    }
    schedule = rounds(len(nodes))
    each = rails.each(cluster, placement.links) if kind == "pairs" else {}
    chosen["collective"] = request.collective
    if kind == "pairs":
        timeout = min(timeout, _PAIR_SECONDS)
        chosen = {"min_bytes": 2**20, "iterations": 3, "seconds": 3, "rounds": json.dumps(schedule)}
    chosen.update(
        backend=backend(cluster)[0], dtype=request.dtype, timeout=timeout, join_timeout=patience, report_dir=".."
    )
    commands, carriers = {}, for_tensors(cluster, placement.links)
    for node in nodes:
        own = {**chosen, "device": "cuda" if cluster.cards(node) else "cpu"}
        if kind == "pairs":
            cards = runtime.named_cards(cluster, node, request.job_env or {}) or runtime.visible_cards(cluster, node, 1)
            if each:
                beside = rails.gpus_beside(cluster, node, list(each[node]), cards)
                own.update(rails=json.dumps(list(zip(beside, each[node].values(), strict=True))))
            own.update(address=carriers[node][0].address, gpus=len(cards), model=cards[0].device if cards else None)
        options = [f"--{name.replace('_', '-')}={value}" for name, value in own.items() if value is not None]
        commands[node] = ["../pairs.py" if kind == "pairs" else "../allreduce.py", *options]
    # A backstop for hangs that no time-out of torch's catches. It allows for a link of 10 Mbit/s.
    calls = 2 + (request.iterations or 20) + (request.warmup or 0)
    work = 2 * timeout * len(schedule) if kind == "pairs" else calls * (20 + (request.max_bytes or 0) * 4 / 1.25e6)
    work += 3 * timeout * len(each.get(nodes[0], {}))
    return jobs.Program(kind, commands, deadline=2 * patience + 3 * timeout + work)


def rounds(count: int) -> list[list[tuple[int, int]]]:
    """Every pair once, and no node twice in a round: a round-robin tournament."""
    seats = list(range(count + count % 2))  # with an odd count, whoever meets the extra seat rests
    found = []
    for _ in range(len(seats) - 1):
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        found.append([(min(pair), max(pair)) for pair in facing if max(pair) < count])
        seats.insert(1, seats.pop())
    return found
