"""A verified benchmark of a collective, by the method of nccl-tests. It needs nothing but torch:

torchrun --nnodes 2 --node-rank R --master-addr ADDRESS --nproc-per-node gpu allreduce.py
"""

from __future__ import annotations

import argparse
import contextlib
import glob
import json
import os
import re
import socket
import statistics
import sys
import threading
import time
from datetime import timedelta
from typing import Any, Callable

import torch
import torch.distributed as dist

# Every integer up to this is exact in the type.
EXACT_UP_TO = {"float32": 2**24, "float16": 2**11, "bfloat16": 2**8}
# Inputs repeat with a prime period, so that no misplaced chunk lands on its own values.
PERIOD = 65521
DEFAULT_ITERATIONS = 20
DEFAULT_MAX_BYTES = {"cpu": 2**28, "cuda": 2**33}
# A call this long is all bandwidth: larger sizes would show nothing new.
PLATEAU_SECONDS = 0.25
COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast")
# Newer releases of torch have renamed these two, and warn of the old names.
ALL_GATHER = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
REDUCE_SCATTER = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor
ERROR_COUNTERS = (
    "counters/symbol_error",
    "counters/link_downed",
    "counters/link_error_recovery",
    "counters/port_rcv_errors",
    "hw_counters/packet_seq_err",
    "hw_counters/local_ack_timeout_err",
    "hw_counters/rnr_nak_retry_err",
)

Join = Callable[[timedelta], "tuple[Any, int, int]"]


def pattern(rank: int, world: int, dtype: str) -> Any:
    """One period of a rank's input: integers that differ by rank and position, and whose sums are exact."""
    contributors = min(world, EXACT_UP_TO[dtype] // 4)
    position = torch.arange(PERIOD, dtype=torch.int64)
    mixed = ((position + 1) * (2 * rank + 40503) % 2147483647) ** 2 % 2147483647
    values = 1 + mixed % (EXACT_UP_TO[dtype] // contributors)
    # In a world too large for the type, ranks take turns to contribute.
    return values * ((position + rank) % world < contributors)


def fill(buffer: Any, period: Any) -> None:
    whole = buffer.numel() // PERIOD * PERIOD
    buffer[:whole].view(-1, PERIOD).copy_(period)
    buffer[whole:] = period[: buffer.numel() - whole]


def count_wrong(buffer: Any, period: Any) -> int:
    """By counting the right ones: a device that computes nothing would otherwise count no wrong one."""
    whole = buffer.numel() // PERIOD * PERIOD
    right = int(torch.count_nonzero(buffer[whole:] == period[: buffer.numel() - whole]))
    right += sum(int(torch.count_nonzero(rows == period)) for rows in buffer[:whole].view(-1, PERIOD).split(256))
    return abs(int(buffer.numel()) - right)


def bus_factor(collective: str, world: int) -> float:
    """From algbw to busbw."""
    return {"all-reduce": 2 * (world - 1) / world, "broadcast": float(world > 1)}.get(collective, (world - 1) / world)


def error_counts() -> dict[str, int]:
    found = {}
    for port in glob.glob("/sys/class/infiniband/*/ports/*"):
        for counter in ERROR_COUNTERS:
            with contextlib.suppress(OSError, ValueError), open(f"{port}/{counter}") as file:
                found[f"{os.path.basename(counter)} of {port.split('/')[-3]}:{os.path.basename(port)}"] = int(
                    file.read()
                )
    return found


class Collective:
    """One call's buffers. As in nccl-tests, the size is that of the larger one."""

    def __init__(self, name: str, count: int, benchmark: Benchmark) -> None:
        self._name, self._own, world = name, benchmark, benchmark.world
        self.whole = torch.zeros(count, dtype=benchmark.dtype, device=benchmark.device)
        others = {"all-gather": count // world, "reduce-scatter": count // world, "all-to-all": count}
        self._other = self.whole.new_zeros(others.get(name, 0))

    def __call__(self) -> None:
        if self._name == "all-reduce":
            dist.all_reduce(self.whole)
        elif self._name == "broadcast":
            dist.broadcast(self.whole, 0)
        elif self._name == "all-gather":
            ALL_GATHER(self.whole, self._other)
        elif self._name == "reduce-scatter":
            REDUCE_SCATTER(self._other, self.whole)
        else:
            dist.all_to_all_single(self._other, self.whole)

    def fill(self) -> None:
        """Each rank's share is shifted by its number, so that one sent to the wrong rank shows."""
        if self._name in ("reduce-scatter", "all-to-all"):
            for rank, share in enumerate(self.whole.chunk(self._own.world)):
                fill(share, self._own.mine.roll(rank))
        else:
            fill(self._other if self._name == "all-gather" else self.whole, self._own.mine)

    def count_wrong(self) -> int:
        own = self._own
        if self._name in ("all-reduce", "broadcast"):
            return count_wrong(self.whole, own.expected if self._name == "all-reduce" else own.input_of(0))
        if self._name == "reduce-scatter":
            return count_wrong(self._other, own.expected.roll(own.rank))
        result, shift = (self.whole, 0) if self._name == "all-gather" else (self._other, own.rank)
        return sum(
            count_wrong(part, own.input_of(rank).roll(shift)) for rank, part in enumerate(result.chunk(own.world))
        )


def sweep(smallest: int, largest: int, factor: int, element: int) -> list[int]:
    sizes, size = [], max(smallest, element)
    while size < largest:
        sizes.append(size)
        size *= factor
    return sorted({max(size // element, 1) * element for size in (*sizes, largest)})


def nccl_transport(log: str) -> str | None:
    """Between nodes, such as IB or Socket; inside one node, P2P or SHM."""
    paths = set(re.findall(r" via (NET/\w+|P2P|SHM)", log))
    network = re.search(r"Using network (.+)", log)
    if network and (not paths or any(path.startswith("NET") for path in paths)):
        return network[1].strip()
    return " and ".join(sorted(paths)) or None


def combine(ranks: list[list[dict[str, Any]]], collective: str = "all-reduce") -> list[dict[str, Any]]:
    """One row a size from every rank's rows. Times are averaged, not bandwidths."""
    world, rows = len(ranks), []
    for same_size in zip(*ranks):
        seconds = statistics.fmean(row["seconds"] for row in same_size)
        algbw = same_size[0]["bytes"] / seconds / 1e9
        rows.append(
            {
                "bytes": same_size[0]["bytes"],
                "time_us": seconds * 1e6,
                "algbw": algbw,
                "busbw": algbw * bus_factor(collective, world),
                "wrong": sum(row["wrong"] for row in same_size),
            }
        )
    return rows


class Progress:
    """This rank's progress and results. It is saved every second, so that a hang can be laid on a rank."""

    def __init__(self, directory: str | None) -> None:
        self.data: dict[str, Any] = {
            "rank": int(os.environ["RANK"]),
            "world_size": int(os.environ["WORLD_SIZE"]),
            "host": socket.gethostname(),
            "torch": torch.__version__,
            "joined": False,
            "calls": 0,
            "rows": [],
        }
        self._directory = directory
        self._lock = threading.Lock()
        threading.Thread(target=self._beat, daemon=True).start()

    def save(self, **more: object) -> None:
        with self._lock:
            self.data.update(more, beat=time.time())
            if self._directory:
                name = f"result-{self.data['rank']}.json"
                with open(f"{self._directory}/.{name}", "w") as file:
                    file.write(json.dumps(self.data))
                os.replace(f"{self._directory}/.{name}", f"{self._directory}/{name}")

    def _beat(self) -> None:
        while self._directory:
            self.save()
            time.sleep(1)


class NcclLog:
    """The only place where NCCL says which transport it took. Its warnings, or all if asked for, go on to stderr."""

    def __init__(self, path: str) -> None:
        self._path, self._relayed, self._lock = path, 0, threading.Lock()
        self._everything = os.environ.get("NCCL_DEBUG", "").upper() in ("INFO", "TRACE")
        os.environ.update(NCCL_DEBUG=os.environ["NCCL_DEBUG"] if self._everything else "INFO", NCCL_DEBUG_FILE=path)
        # As they come, because NCCL's watchdog ends the process without an exception.
        threading.Thread(target=self._follow, daemon=True).start()

    def text(self) -> str:
        try:
            with open(self._path, errors="replace") as file:
                return file.read()
        except FileNotFoundError:
            return ""

    def relay(self) -> None:
        with self._lock:
            lines = self.text().split("\n")[self._relayed : -1]
            self._relayed += len(lines)
            sys.stderr.writelines(f"{line}\n" for line in lines if self._everything or " WARN " in line)
            sys.stderr.flush()

    def _follow(self) -> None:
        size = 0
        while True:
            time.sleep(1)
            if os.path.exists(self._path) and size != (size := os.path.getsize(self._path)):
                self.relay()


def join_by_torchrun(patience: timedelta) -> tuple[Any, int, int]:
    store, rank, world = next(dist.rendezvous("env://", timeout=patience))
    return store, rank, world


class Benchmark:
    def __init__(
        self, options: argparse.Namespace, report: Progress, join: Join = join_by_torchrun, log: NcclLog | None = None
    ) -> None:
        self.options, self.report, self.nccl_log = options, report, log
        self.device = choose_device(options.device)
        self.cuda = self.device.type == "cuda"
        self.backend = options.backend or ("nccl" if self.cuda else "gloo")
        self.dtype = getattr(torch, options.dtype)
        report.save(backend=self.backend, device=torch.cuda.get_device_name() if self.cuda else "cpu")
        if self.cuda and not kernel_is_right(self.device) and self.backend == "gloo":
            # With NCCL, the collective's own check finds that.
            raise RuntimeError(f"A test kernel gave a wrong result on {torch.cuda.get_device_name()}")
        if self.backend == "gloo":
            self.device, self.cuda = torch.device("cpu"), False
        patience = timedelta(seconds=options.join_timeout)
        self.store, self.rank, self.world = join(patience)
        self.store.set_timeout(patience)
        report.save(joined=True)
        # Figures about the run travel through the store, never through the collective under test.
        memory = self.share("memory", self.free_memory())
        timeout = timedelta(seconds=options.timeout)
        group_store = dist.PrefixStore("group", self.store)
        # After a time-out, torch waits four times this long for a dump that nobody reads: a minute, by default.
        os.environ.setdefault("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "250")
        dist.init_process_group(self.backend, store=group_store, rank=self.rank, world_size=self.world, timeout=timeout)
        self.store.set_timeout(timeout)
        self.room = min(memory) // 4
        self.mine = self.input_of(self.rank)
        total: Any = sum(pattern(rank, self.world, options.dtype) for rank in range(self.world))
        self.expected = total.to(self.device, self.dtype)

    def input_of(self, rank: int) -> Any:
        return pattern(rank, self.world, self.options.dtype).to(self.device, self.dtype)

    def share(self, topic: str, value: object) -> list[Any]:
        self.store.set(f"allready/{topic}/{self.rank}", json.dumps(value))
        values = []
        for rank in range(self.world):
            try:
                values.append(json.loads(self.store.get(f"allready/{topic}/{rank}")))
            except RuntimeError as error:
                raise RuntimeError(f"rank {rank} never reported: {error}") from None
        return values

    def free_memory(self) -> int:
        unified = self.cuda and getattr(torch.cuda.get_device_properties(self.device), "is_integrated", False)
        if self.cuda and not unified:
            return int(torch.cuda.mem_get_info()[0])
        with open("/proc/meminfo") as file:
            available = next(int(line.split()[1]) for line in file if line.startswith("MemAvailable"))
        # A GPU that shares the system's memory cannot swap, and running out of it freezes the machine.
        return available * 1024 // int(os.environ.get("LOCAL_WORLD_SIZE", "1")) // (4 if unified else 1)

    def run(self) -> list[dict[str, Any]]:
        options = self.options
        largest = options.max_bytes or DEFAULT_MAX_BYTES[self.device.type]
        if largest > self.room:
            largest = 1 << (self.room.bit_length() - 1)
            self.report.save(capped=bool(options.max_bytes))
        shares = 1 if options.collective in ("all-reduce", "broadcast") else self.world
        sizes, errors = sweep(options.min_bytes, largest, options.factor, self.dtype.itemsize * shares), error_counts()
        self.barrier()  # connections are made here, not in the first size
        self.report.save(transport=self.transport())
        long_enough = min(PLATEAU_SECONDS, options.seconds / 40)
        for size in sizes:
            row = self.measure(size, options.seconds / 4)
            self.report.save(rows=[*self.report.data["rows"], row])
            if not options.max_bytes and min(self.share(f"time-{size}", row["seconds"])) > long_enough:
                break
        grown = {
            name: count - errors[name] for name, count in error_counts().items() if count > errors.get(name, count)
        }
        self.report.save(grown=grown, gpudirect="/GDRDMA" in self.nccl_log.text() if self.nccl_log else False)
        rows = combine(self.share("rows", self.report.data["rows"]), options.collective)
        self.barrier()  # the store may live in rank 0, which must not leave early
        return rows

    def transport(self) -> str | None:
        if not self.cuda:
            return "TCP"
        return nccl_transport(self.nccl_log.text()) if self.nccl_log else None

    def measure(self, size: int, budget: float) -> dict[str, Any]:
        call = Collective(self.options.collective, size // self.dtype.itemsize, self)
        call.fill()
        self.barrier()
        once = self.time_calls(call, 1)[0]
        wrong = call.count_wrong()
        slowest = max(self.share(f"once-{size}", once))
        iterations = self.options.iterations or max(3, min(DEFAULT_ITERATIONS, int(budget / slowest)))
        # NCCL's watchdog times a call from when it is queued, so the queue must stay well within the time-out.
        queued = max(1, int(self.options.timeout / 4 / slowest))
        call.whole.zero_()
        self.time_calls(call, self.options.warmup, queued)
        self.barrier()
        times = self.time_calls(call, iterations, queued)
        spread = {"fastest": min(times), "median": statistics.median(times), "slowest": max(times)}
        return {"bytes": size, "seconds": statistics.fmean(times), "wrong": wrong, **spread}

    def time_calls(self, call: Collective, count: int, queued: int = 1) -> list[float]:
        """Seconds for each of `count` calls, back to back. On a GPU it waits after every `queued` of them."""
        progress = self.report.data
        if not self.cuda:
            marks = [time.perf_counter()]
            for _ in range(count):
                call()
                progress["calls"] += 1
                marks.append(time.perf_counter())
            return [after - before for before, after in zip(marks, marks[1:])]
        events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
        events[0].record()
        for number, event in enumerate(events[1:], 1):
            call()
            progress["calls"] += 1
            event.record()
            if number % queued == 0:
                event.synchronize()
        torch.cuda.synchronize()
        # One rank alone does no work, and the events can then be no time apart.
        return [max(before.elapsed_time(after) / 1e3, 1e-9) for before, after in zip(events, events[1:])]

    def barrier(self) -> None:
        self.time_calls(Collective("all-reduce", 1, self), 1)


def has_gpu() -> bool:
    """By the PCI bus, which tells the truth even when the driver or the torch build is wrong."""
    for device in glob.glob("/sys/bus/pci/devices/*"):
        with open(f"{device}/vendor") as vendor, open(f"{device}/class") as kind:
            is_gpu = vendor.read().strip() == "0x10de" and kind.read()[:6] in ("0x0300", "0x0302")
        if is_gpu and not os.path.realpath(f"{device}/driver").endswith("vfio-pci"):
            return True
    return False


def choose_device(wanted: str) -> Any:
    if wanted == "cpu" or (wanted == "auto" and not has_gpu() and not torch.cuda.is_available()):
        return torch.device("cpu")
    if torch.version.cuda is None:
        raise RuntimeError(f"This node has a GPU, but torch {torch.__version__} is not compiled with CUDA enabled")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    torch.cuda.set_device(device)
    return device


def kernel_is_right(device: Any) -> bool:
    """Raises for a GPU that the build has no kernels for, though is_available() stays true."""
    return bool((torch.ones(8, device=device) * 2).sum().item() == 16)


def option_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--collective", choices=COLLECTIVES, default="all-reduce")
    add("-b", "--min-bytes", type=int, default=1024)
    add("-e", "--max-bytes", type=int, help="default: go on until the bandwidth levels off")
    add("-f", "--factor", type=int, default=4, choices=range(2, 1025), metavar="F")
    add("-n", "--iterations", type=int, help="default: 20, or as many as the time allows")
    add("-w", "--warmup", type=int, default=0, help="untimed calls after the verified one")
    add("-d", "--dtype", choices=list(EXACT_UP_TO), default="float32")
    add("--device", choices=["auto", "cuda", "cpu"], default="auto")
    add("--backend", choices=["nccl", "gloo"], help="gloo still tries the GPU first, then runs on the CPU")
    add("--seconds", type=float, default=20, help="the time to aim for")
    add("--timeout", type=float, default=60, help="seconds to wait in a collective")
    add("--join-timeout", type=float, default=120, help="seconds to wait for all ranks to start")
    add("--report-dir", help="where each rank writes result-RANK.json")
    return parser


def main() -> int:
    options = option_parser().parse_args()
    if "RANK" not in os.environ:
        sys.exit("Start this with torchrun.")
    report = Progress(options.report_dir)
    wanted = options.report_dir and options.device != "cpu"
    log = NcclLog(f"{options.report_dir}/nccl-{os.getpid()}.txt") if wanted else None
    try:
        benchmark = Benchmark(options, report, log=log)
        rows = benchmark.run()
    except Exception as error:
        report.save(error=f"{type(error).__name__}: {error}")
        raise
    finally:
        if log:
            log.relay()
    report.save(done=True)
    if benchmark.rank == 0:
        print(f"# {options.collective}: {benchmark.backend} on {benchmark.device.type}, {benchmark.world} ranks")
        print(f"{'size (B)':>12} {'time (us)':>12} {'algbw (GB/s)':>13} {'busbw (GB/s)':>13} {'#wrong':>7}")
        for row in rows:
            print("{bytes:>12} {time_us:>12.1f} {algbw:>13.4f} {busbw:>13.4f} {wrong:>7}".format(**row))
    dist.destroy_process_group()
    if wrong := sum(row["wrong"] for row in report.data["rows"]):
        print(f"rank {benchmark.rank} on {socket.gethostname()}: {wrong} wrong elements", file=sys.stderr)
    return int(any(row["wrong"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
