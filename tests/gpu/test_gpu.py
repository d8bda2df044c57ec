"""`make test-gpu`: the installed product on this machine's GPUs. With DEVICE=cpu, the same steps on Gloo."""

import contextlib
import os
import re
import subprocess
import sys
import threading

import pytest

from tests.commands import ROOT, run
from tests.nccl import scenes

pytestmark = pytest.mark.gpu
ONE_EACH = ("--nproc-per-node", "1")
SABOTAGE = (*ONE_EACH, "--max-bytes", "64K", "--env", f"PYTHONPATH={ROOT / 'tests/sabotage'}")


def test_check_finds_no_error(machine):
    result = machine.allready("check")
    print(result.err)
    assert result.errors == []
    assert not [what for what in result.json["unchecked"] if re.search("torch|in use|anything", what)]


def test_status_shows_the_gpus_that_torch_sees(machine):
    result = machine.allready("status").succeeded()
    print(result.err)
    assert [(len(node["gpus"]), node["users"]) for node in result.json["nodes"]] == [(machine.gpus, [])] * 2
    assert all(node["torch"] and (node["driver"] or not machine.gpus) for node in result.json["nodes"])


def test_the_default_sweep_and_the_pairs(machine):
    result = machine.allready("bench", "--pairs").succeeded()
    print(result.err)
    data = result.json
    assert (data["backend"], data["world_size"]) == (machine.backend, 2 * (machine.gpus or 1))
    assert data["transport"] == ("Socket" if machine.gpus else "TCP")
    assert ({row["wrong"] for row in data["results"]}, data["results"][-1]["bytes"] >= 2**20) == ({0}, True)
    assert [(pair["nodes"], pair["error"], pair["busbw"] > 0) for pair in data["pairs"]] == [(["a", "b"], None, True)]


@pytest.mark.parametrize("collective", ["all-gather", "reduce-scatter", "all-to-all", "broadcast"])
def test_the_other_collectives(machine, collective):
    data = machine.allready("bench", "--no-check", "--collective", collective, "--max-bytes", "4M").succeeded().json
    assert (data["collective"], data["backend"], {row["wrong"] for row in data["results"]}) == (
        collective,
        machine.backend,
        {0},
    )


def test_burn_in_accepts_the_machine_and_finds_a_flipped_bit(machine):
    result = machine.allready("burn-in", "--hosts", "a", "--minutes", "0.3").succeeded()
    print(result.err)
    devices = result.json["devices"]
    assert [(own["repeats"] > 9, bool(own["copy"])) for own in devices] == [(True, bool(machine.gpus))] * (
        machine.gpus or 1
    )
    assert all(own["filled"] > 1 for own in devices if machine.gpus)
    planted = machine.allready("burn-in", "--minutes", "0.1", "--env", f"PYTHONPATH={ROOT / 'tests/sabotage'}")
    assert ("wrong-result", ["a" if machine.gpus > 1 else "b"]) in planted.errors


def test_float16(machine):
    rows = machine.allready("bench", "--dtype", "float16", "--max-bytes", "1M").succeeded().json["results"]
    assert {(row["type"], row["wrong"]) for row in rows} == {("float16", 0)}


def test_bfloat16_through_the_playbook(machine):
    printed = machine.playbook("launch.yml", "-e", "nodes=2 dtype=bfloat16 max_bytes=1M").succeeded().out
    assert re.search(r"^ +1 MiB +524288 +bfloat16 +sum +-1( +[\d.]+){5} +0 *$", printed, re.MULTILINE)
    assert ("NCCL on CUDA tensors" if machine.gpus else "Gloo on CPU tensors") in printed


def test_the_ddp_example_learns(machine):
    printed = machine.allready("launch", "examples/ddp.py", "--steps", "60").succeeded().err
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", printed)]
    assert f"finished 60 steps on {2 * (machine.gpus or 1)} ranks, with {machine.backend}" in printed
    assert losses[-1] < losses[0] / 2


def test_a_planted_wrong_value_is_found(machine):
    result = machine.allready("bench", *SABOTAGE, "--env", "FAULT=corrupt")
    assert result.errors == [("wrong-result", ["b"])]


def test_a_stopped_rank_is_blamed_and_not_the_one_that_waited(machine):
    result = machine.allready("bench", *SABOTAGE, "--env", "FAULT=frozen", "-e", "allready_timeout=15")
    assert result.errors == [("peer-lost", ["b"])], result.text
    told = machine.offline("explain", "--json", "-", stdin=machine.allready("logs", result.json["job"]).err)
    assert told.errors[0][0] in ("collective-mismatch", "p2p-blocked"), told.text


def test_stuck_slow_missing_and_mismatched_ranks_are_named(machine, tmp_path):
    """One job goes through them in turn. A blocked network needs root to stage, and is left to the lab."""
    fault = tmp_path / "fault"
    fault.write_text("absent 1")
    options = ("--no-check", *ONE_EACH, "--env", f"FAULT_FILE={fault}", "--project", "tests/watch")
    command = [
        machine.programs / "allready",
        "launch",
        "-i",
        machine.inventory,
        *options,
        "tests/watch/train.py",
        "ddp",
        "1000000",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env={**os.environ, **machine.env}, cwd=ROOT, **pipes) as launch:
        watchdog = threading.Timer(200, launch.terminate)
        watchdog.start()

        def next_line(pattern):
            return next((found[0] for line in launch.stdout if (found := re.search(pattern, line))), None)

        try:
            assert next_line("warning: .*") == "warning: ranks-missing on b"
            fault.unlink()
            assert next_line("under way")
            for name, cause in (("loader", "rank-stuck"), ("slow", "slow-rank"), ("branch", "collective-mismatch")):
                fault.write_text(f"{name} 1")
                assert re.fullmatch(f"warning: {cause} on (a, )?b", next_line("warning: .*") or "")
                fault.unlink()
                assert name != "loader" or next_line("moves again")
        finally:
            watchdog.cancel()
            launch.terminate()
            launch.communicate()


@pytest.mark.parametrize("name", [*scenes.FAULTS, "blocking-wait", "blocking-pipeline"])
def test_the_scenes_of_the_stand_in_on_real_nccl(machine, name):
    if not machine.gpus:
        pytest.skip("they are NCCL's")
    scene = {**scenes.FAULTS, **scenes.SOUND}[name]
    options = ("--no-check", *ONE_EACH, "--stall-timeout=20", *(f"--env={n}={value}" for n, value in scene.env.items()))
    result = machine.allready("launch", *options, scenes.SCRIPT, scene.argument, 100 if name == "slow" else scene.steps)
    assert [cause for cause, _ in result.findings] == [scene.cause] * bool(scene.cause), result.text
    scene.check(result.err.partition("\nerror: ")[0].partition("] finished")[0])


def test_the_watch_spoils_no_graphs_capture(machine):
    if not machine.gpus:
        pytest.skip("it is CUDA's")
    result = machine.allready("launch", "--no-check", *ONE_EACH, scenes.HERE / "captures.py").succeeded()
    assert "Waiting for it in call 2, all_reduce" in result.err


def test_a_busy_gpu_is_named_with_who_holds_it(machine, tmp_path):
    with holding_a_gpu(machine, tmp_path) as (pid, options, env):
        result = machine.allready("check", "--limit", "a", *options, env=env)
    (busy,) = [finding for finding in result.json["findings"] if finding["cause"] == "gpu-busy"]
    assert re.match(r"GPU \d+ is in use by", busy["evidence"])
    print(f"The holder was pid {pid}: {busy['evidence']}")


@contextlib.contextmanager
def holding_a_gpu(machine, directory):
    """On the CPU, a stand-in for nvidia-smi says that it does."""
    hold = "import torch; held = torch.ones(2**28, device='cuda')" if machine.gpus else "pass"
    program = [sys.executable, "-c", f"{hold}; print(flush=True); input()"]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        holder.stdout.readline()
        (directory / "nvidia-smi").write_text(
            f'#!/bin/sh\ncase $1 in *apps*) echo "GPU-1, {holder.pid}, 1024 MiB, python";;\n'
            "*) echo uuid, pci.bus_id, driver_version; echo GPU-1, 00000000:01:00.0, 580.95.05;; esac"
        )
        (directory / "nvidia-smi").chmod(0o755)
        stand_in = (("-e", "allready_device=auto"), {"PATH": f"{directory}:{os.environ['PATH']}"})
        try:
            yield holder.pid, *(((), {}) if machine.gpus else stand_in)
        finally:
            holder.communicate("\n")


@pytest.mark.parametrize(
    ("program", "variables", "on_a_gpu", "on_the_cpu"),
    [
        ("torch.empty(2**42, device=device)", {}, "gpu-oom", "host-oom"),
        ("torch.ones(1, device='cuda:63')", {}, "gpu-count", "driver-missing gpu-arch-unsupported"),  # by torch's build
        (
            "torch.ones(2, device=device)[torch.tensor([5], device=device)].item()",
            {},
            "user-exception",
            "user-exception",
        ),
        (
            "d.init_process_group(backend, store=d.HashStore(), rank=0, world_size=1); d.all_reduce(torch.ones(1, device=device))",
            {"NCCL_SOCKET_IFNAME": "=absent0", "GLOO_SOCKET_IFNAME": "absent0", "NCCL_DEBUG": "WARN"},
            "wrong-interface",
            "wrong-interface",
        ),
    ],
    ids=["memory", "ordinal", "assertion", "interface"],
)
def test_explain_reads_real_errors(machine, program, variables, on_a_gpu, on_the_cpu):
    names = f"device, backend = {'cuda' if machine.gpus else 'cpu'!r}, {machine.backend!r}"
    failed = run(sys.executable, "-c", f"import torch, torch.distributed as d; {names}; {program}", env=variables)
    told = machine.offline("explain", "--json", "-", stdin=failed.text)
    assert told.errors in [[(cause, [])] for cause in (on_a_gpu if machine.gpus else on_the_cpu).split()], failed.text


def test_the_demo_on_gpus(machine):
    result = machine.offline("demo", "--gpu", "--env", sys.prefix, "--json")
    if machine.gpus:
        data = result.succeeded().json
        assert (data["backend"], data["world_size"]) == ("nccl", max(machine.gpus, 2))
        assert {row["wrong"] for row in data["results"]} == {0}
    else:
        assert (result.status, result.json.get("results", [])) == (1, [])
