"""Measures each node alone, then all pairs in rounds of disjoint pairs. One rank a node; allreduce.py lies beside it.

Every measurement runs in a forked child with a deadline, so a pair that hangs is a result and not the end.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch.distributed as dist

if TYPE_CHECKING:
    from . import allreduce
else:
    import allreduce

_TCP_STREAMS = 4
_TCP_WARM_SECONDS, _TCP_SECONDS = 0.25, 0.5
_FORK = multiprocessing.get_context("fork")


def store_for(name: str, patience: timedelta) -> Any:
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=patience)
    return dist.PrefixStore(name, store)


def isolated(works: list[Callable[[], float]], seconds: float) -> dict[str, Any]:
    """Runs `works` side by side, and gives the first one's rate or error."""

    def child(work: Callable[[], float], pipe: Any) -> None:
        try:
            pipe.send({"rate": work()})
        except Exception as error:
            pipe.send({"error": str(error)[:300]})
        time.sleep(seconds)  # until killed: a peer may still be reading from us

    pipes = [_FORK.Pipe(duplex=False) for _ in works]
    children = [_FORK.Process(target=child, args=(work, pipe[1])) for work, pipe in zip(works, pipes)]
    for process in children:
        process.start()
    answered = pipes[0][0].poll(seconds)
    result = dict(pipes[0][0].recv()) if answered else {"error": f"it hung for {seconds:g} s"}
    time.sleep(0.1)
    for process in children:
        process.kill()
        process.join(5)
    return result


def bus_bandwidth(options: argparse.Namespace, name: str, rank: int, world: int, local_rank: int = 0) -> float:
    os.environ["LOCAL_RANK"] = str(local_rank)
    benchmark = allreduce.Benchmark(
        options, allreduce.Progress(None), lambda wait: (store_for(name, wait), rank, world)
    )
    rows = benchmark.run()
    if any(row["wrong"] for row in rows):
        raise RuntimeError("the all-reduce gave wrong elements")
    return float(max(row["busbw"] for row in rows[-2:]))


def receive_rate(store: Any, address: str) -> float:
    """GB/s that arrive from the peer, after slow start."""
    counts = [0] * _TCP_STREAMS

    def drain(index: int, connection: socket.socket) -> None:
        buffer = bytearray(1 << 20)
        with contextlib.suppress(OSError):
            while count := connection.recv_into(buffer):
                counts[index] += count

    with socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET) as server:
        store.set("where", json.dumps([address, server.getsockname()[1]]))
        for index in range(_TCP_STREAMS):
            threading.Thread(target=drain, args=(index, server.accept()[0]), daemon=True).start()
    time.sleep(_TCP_WARM_SECONDS)
    before, started = sum(counts), time.perf_counter()
    time.sleep(_TCP_SECONDS)
    rate = (sum(counts) - before) / (time.perf_counter() - started) / 1e9
    store.set("rate", str(rate))
    return rate


def send_rate(store: Any) -> float:
    def pour(connection: socket.socket) -> None:
        data = bytes(1 << 20)
        with contextlib.suppress(OSError):
            while True:
                connection.sendall(data)

    address, port = json.loads(store.get("where"))
    for _ in range(_TCP_STREAMS):
        threading.Thread(target=pour, args=(socket.create_connection((address, port)),), daemon=True).start()
    return float(store.get("rate"))


def tcp_rate(name: str, sending: bool, address: str, patience: timedelta) -> float:
    store = store_for(name, patience)
    return send_rate(store) if sending else receive_rate(store, address)


def measure_alone(options: argparse.Namespace, rank: int) -> dict[str, Any]:
    """Among the node's GPUs where it has several; else between two processes on its CPUs."""
    own = argparse.Namespace(**vars(options))
    if options.gpus < 2:
        own.device, own.backend = "cpu", "gloo"
    world = max(options.gpus, 2)
    works = [functools.partial(bus_bandwidth, own, f"alone-{rank}", index, world, index) for index in range(world)]
    return {**isolated(list(works), options.timeout), "kind": f"{own.backend} x{world} {options.model}".strip()}


def measure_pair(options: argparse.Namespace, pair: list[int], rank: int) -> dict[str, Any]:
    name, side, patience = "-".join(map(str, pair)), pair.index(rank), timedelta(seconds=options.timeout)
    reduced = isolated([functools.partial(bus_bandwidth, options, f"pair-{name}", side, 2)], options.timeout)
    ways = [
        isolated(
            [functools.partial(tcp_rate, f"tcp-{name}-{way}", way == side, options.address, patience)],
            options.timeout / 3,
        )
        for way in (0, 1)
    ]
    tcp = min(way.get("rate", 0.0) for way in ways)
    return {"ranks": pair, "busbw": reduced.get("rate"), "error": reduced.get("error"), "tcp": tcp}


def measure_rails(options: argparse.Namespace, pair: list[int], rank: int) -> list[dict[str, Any]]:
    """Each alone, from the GPU that lies beside it."""

    def over(number: int) -> float:
        gpu, variables = options.rails[number]
        os.environ.update(variables)
        return bus_bandwidth(options, f"rail-{number}-{pair}", pair.index(rank), 2, gpu)

    results = (isolated([functools.partial(over, number)], options.timeout) for number in range(len(options.rails)))
    return [{"ranks": pair, "rail": number, "busbw": own.get("rate")} for number, own in enumerate(results)]


def main() -> None:
    parser = allreduce.option_parser()
    parser.add_argument("--rounds", type=json.loads, required=True)
    parser.add_argument("--address", required=True)
    parser.add_argument("--gpus", type=int, default=0)
    parser.add_argument("--model", default="", help="of the GPUs: only nodes that are alike are compared")
    parser.add_argument(
        "--rails", type=json.loads, default=[], help="for each, its GPU and the variables that select it"
    )
    options = parser.parse_args()
    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    directory, options.report_dir = options.report_dir, None
    store = store_for("rounds", timedelta(seconds=options.join_timeout + (2 + len(options.rails)) * options.timeout))

    def meet(step: object) -> None:
        store.set(f"{step}/{rank}", "")
        store.wait([f"{step}/{other}" for other in range(world)])

    meet("start")
    result: dict[str, Any] = {"rank": rank, "alone": measure_alone(options, rank), "pairs": []}
    for number, pairs in enumerate(options.rounds):
        meet(number)
        result["pairs"] += [measure_pair(options, pair, rank) for pair in pairs if rank in pair]
    result["rails"] = []
    # Two partners for each node are enough to tell it from the other end.
    for number, pairs in enumerate(options.rounds[:3] if options.rails else []):
        meet(f"rails-{number}")
        result["rails"] += [own for pair in pairs if rank in pair for own in measure_rails(options, pair, rank)]
    with open(f"{directory}/result-{rank}.json", "w") as file:
        json.dump(result, file)


if __name__ == "__main__":
    main()
