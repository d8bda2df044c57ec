"""Medians, with a measurement and its baseline taking turns so that both see the same load."""

import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tests.commands import run
from tests.driving import Site

REPEATS = int(os.environ.get("REPEATS", "5"))


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*works: Callable[[], object]) -> list[float]:
    rounds = [[timed(work) for work in works] for _ in range(REPEATS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def report(name: str, seconds: float, baseline: float) -> None:
    print(
        f"{name:<36} {seconds:7.2f} s   baseline {baseline:7.2f} s   {seconds / baseline:5.2f}x   {seconds - baseline:+.2f} s",
        flush=True,
    )


def over_ssh(site: Site, command: Callable[..., str], count: int | None = None) -> list[str]:
    """On all nodes at once. `command` is given the node."""
    nodes = site.lab.nodes()[:count]
    with ThreadPoolExecutor(len(nodes)) as pool:
        return list(pool.map(lambda node: run(*site.lab.ssh(node), command(node)).succeeded().out, nodes))


def by_hand(site: Site, script: str, count: int) -> list[str]:
    """The right torchrun lines."""
    line = "/opt/allready/env/bin/torchrun --master-addr 10.77.0.11"
    return over_ssh(
        site,
        lambda node: f"GLOO_SOCKET_IFNAME={node.nic} {line} --nnodes {count} --node-rank {node.number - 1} {script}",
        count,
    )
