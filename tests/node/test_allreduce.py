import pytest

from allready.bench import results
from allready.config import request
from allready.files.paths import PACKAGE
from tests.commands import run
from tests.driving import BIN

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def worker():
    from allready.node.run.workers import allreduce

    return allreduce


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("world", [1, 2, 3, 64, 65, 600])
def test_sums_are_exact_in_the_type_at_any_world_size(worker, dtype, world):
    kind = getattr(worker.torch, dtype)
    inputs = [worker.pattern(rank, world, dtype) for rank in range(world)]
    in_the_type = worker.torch.zeros(worker.PERIOD, dtype=kind)
    for values in reversed(inputs):
        in_the_type += values.to(kind)
    assert in_the_type.to(worker.torch.int64).equal(sum(inputs))
    assert all(len(values.unique()) > 1 for values in inputs[:3])
    assert world == 1 or not inputs[0].equal(inputs[1])


@pytest.mark.parametrize("position", [0, 65520, 65521, 199_999])
def test_one_wrong_element_is_counted_wherever_it_is(worker, position):
    period, buffer = worker.pattern(0, 2, "float32").float(), worker.torch.empty(200_000)
    worker.fill(buffer, period)
    assert worker.count_wrong(buffer, period) == 0
    buffer[position] = float("nan")
    assert worker.count_wrong(buffer, period) == 1


def test_a_gpu_node_without_working_cuda_is_an_error(worker, monkeypatch):
    monkeypatch.setattr(worker, "has_gpu", lambda: True)
    monkeypatch.setattr(worker.torch.version, "cuda", None)
    with pytest.raises(RuntimeError, match="has a GPU"):
        worker.choose_device("auto")


def test_the_file_runs_alone_under_a_plain_torchrun(tmp_path):
    (tmp_path / "allreduce.py").write_bytes((PACKAGE / "node/run/workers/allreduce.py").read_bytes())
    torchrun = [BIN / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    result = run(
        *torchrun, "allreduce.py", "--device=cpu", "--max-bytes=5000", cwd=tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"}
    )
    rows = [line.split() for line in result.succeeded().out.splitlines()[2:]]
    assert "gloo on cpu, 2 ranks" in result.out
    assert [(row[0], row[-1]) for row in rows] == [("1024", "0"), ("4096", "0"), ("5000", "0")]


@pytest.mark.parametrize(("level", "shown"), [("WARN", ["WARN"]), ("INFO", ["INFO", "WARN"])])
def test_nccls_log_is_passed_on_once_at_the_level_asked_for(worker, tmp_path, monkeypatch, capsys, level, shown):
    monkeypatch.setenv("NCCL_DEBUG", level)
    monkeypatch.setenv("NCCL_DEBUG_FILE", "")
    log = worker.NcclLog(str(tmp_path / "log"))
    (tmp_path / "log").write_text("NCCL INFO Using network IB\nNCCL WARN no route\nNCCL WARN half a li")
    log.relay()
    log.relay()
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == shown
    assert worker.nccl_transport(log.text()) == "IB"


VERIFY = """
import sys, allreduce, torch.distributed as dist
options = allreduce.option_parser().parse_args(["--device=cpu"])
own = allreduce.Benchmark(options, allreduce.Progress(None))
for name in allreduce.COLLECTIVES:
    call = allreduce.Collective(name, 3 * 70_000, own)
    call.fill()
    untouched = call.count_wrong()
    call()
    right = call.count_wrong()
    (call._other if name in ("reduce-scatter", "all-to-all") else call.whole)[-1] += 1
    if own.rank == 1:
        print(name, untouched > 60_000, right, call.count_wrong())
own.barrier()
dist.destroy_process_group()
"""


def test_each_collective_is_verified_element_by_element(worker, tmp_path):
    (tmp_path / "allreduce.py").write_bytes((PACKAGE / "node/run/workers/allreduce.py").read_bytes())
    (tmp_path / "verify.py").write_text(VERIFY)
    torchrun = [BIN / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=3", "verify.py"]
    result = run(*torchrun, cwd=tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"}).succeeded()
    assert [line for line in result.out.splitlines() if "Gloo" not in line] == [
        f"{name} True 0 1" for name in request.COLLECTIVES
    ]
    assert "deprecated" not in result.err
    for factor in (worker.bus_factor, results.bus_factor):
        assert [factor(name, 4) for name in request.COLLECTIVES] == [1.5, 0.75, 0.75, 0.75, 1]
