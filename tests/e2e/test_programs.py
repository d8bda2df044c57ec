"""Other people's ways of starting a job: their launchers, their packaging, and their models."""

import json
import os
import re
import shlex
import signal
import socket
import urllib.request

import pexpect
import pytest

from tests.commands import eventually
from tests.driving import BIN, allready, read_until
from tests.ports import free_port

pytestmark = pytest.mark.lab
TWO = ("--nodes", "2", "--no-check")
SUMS = """import sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.ones(1))
print(f"{sys.argv[1]}: rank {dist.get_rank()} of {int(total)}")
dist.destroy_process_group()
"""
# As the command trl has done.
OWN_COMMAND = (
    "from accelerate.commands import launch\nlaunch.launch_command(launch.launch_command_parser().parse_args())"
)
ACCELERATE = """import sys, accelerate
own = accelerate.Accelerator()
print(f"{sys.argv[-1]}: rank {own.process_index} of {own.num_processes}")
own.wait_for_everyone()
own.end_training()
"""
LIGHTNING = """import lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch):
        print(f"lightning: rank {self.global_rank} of {self.trainer.world_size}")
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
trainer = lightning.Trainer(accelerator="cpu", devices=2, max_steps=1, barebones=True)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(8, 1)))
"""
LIGHTNING_CLI = """from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.demos.boring_classes import BoringModel
print("cli: rank {0.global_rank} of {0.world_size}".format(LightningCLI(BoringModel).trainer))
"""
# A look-alike of the command trl: what its script does not know goes to accelerate, with a configuration for one machine.
TRL = """import sys
from accelerate.commands import launch
options = [word.replace("--accelerate_config", "--config_file") for word in sys.argv[2:]]
launch.launch_command(launch.launch_command_parser().parse_args([*options, "fast.py", "sft"]))
"""
ONE_MACHINE = "{compute_environment: LOCAL_MACHINE, distributed_type: MULTI_GPU, num_machines: 1, num_processes: 8, machine_rank: 0, rdzv_backend: static, use_cpu: false}"
# A look-alike: the real one needs gigabytes of packages. It reads the same variables, and starts torchrun the same way.
LLAMA_FACTORY = """import os, subprocess
assert os.environ["FORCE_TORCHRUN"] == "1"
options = "--nnodes {NNODES} --node_rank {NODE_RANK} --nproc_per_node {NPROC_PER_NODE} --master_addr {MASTER_ADDR} --master_port {MASTER_PORT}"
subprocess.run(["torchrun", *options.format(**os.environ).split(), "sums.py", "llama"], check=True)
"""
TROUBLE = """import os, signal, sys, time, torch, torch.distributed as dist
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(1), print("saved"), os._exit(0)))
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    raise ValueError("bad batch")
print("restarted")
work = dist.barrier(async_op=True) if dist.get_rank() == 0 else None
while True:
    time.sleep(0.1)
"""


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def as_typed(result, directory, line=0):
    """Runs a line that the result has offered."""
    words = shlex.split(re.findall(r": allready (launch .*)", result.json["findings"][0]["fix"])[line])
    return allready(words[0], "--json", *words[1:], cwd=directory)


def said(result, who):
    return sorted(re.findall(rf"\[(\S+)\] {who}: (rank \d of \d)", result.err))


@pytest.mark.slow
def test_a_script_that_trains_alone_on_each_node_fails_and_the_offered_line_forms_one_world(cluster, tmp_path):
    script = "export PYTHONPATH=.\ntorchrun --standalone sums.py first\npython -m torch.distributed.run --standalone --nproc_per_node=2 sums.py second\n"
    write(tmp_path, {"run.sh": script, "sums.py": SUMS})
    alone = cluster.allready("launch", *TWO, "run.sh", cwd=tmp_path)
    assert alone.errors == [("separate-worlds", [])], alone.err
    together = as_typed(alone, tmp_path).succeeded()
    assert said(together, "first") == [("n1:0", "rank 0 of 2"), ("n2:1", "rank 1 of 2")]
    assert [source for source, _ in said(together, "second")] == ["n1:0", "n1:1", "n2:2", "n2:3"]
    assert "Traceback" not in together.err
    assert said(cluster.allready("logs", "--rank", "3", together.json["job"]), r"\w+") == [("n2:3", "rank 3 of 4")]
    assert said(as_typed(alone, tmp_path, 1).succeeded(), "first") == [("n1:0", "rank 0 of 1"), ("n2:1", "rank 0 of 1")]
    assert cluster.leftovers() == ""


def test_each_launcher_forms_one_world_with_current_releases(cluster, tmp_path):
    script = "set -e\naccelerate launch fast.py accelerate\npython own.py fast.py trl\ndeepspeed --num_nodes 1 sums.py deepspeed\npython light.py\npython llama.py\n"
    script += "python trl sft --accelerate_config one.yaml\npython cli.py fit --trainer.fast_dev_run 1 --trainer.strategy ddp --trainer.enable_progress_bar false\n"
    write(
        tmp_path,
        {
            "run.sh": script,
            "sums.py": SUMS,
            "fast.py": ACCELERATE,
            "own.py": OWN_COMMAND,
            "light.py": LIGHTNING,
            "cli.py": LIGHTNING_CLI,
            "trl": TRL,
            "one.yaml": ONE_MACHINE,
            "llama.py": LLAMA_FACTORY,
        },
    )
    given = [
        word
        for name in ("accelerate", "deepspeed", "lightning", "jsonargparse[signatures]<5", "hydra-core")
        for word in ("--with", name)
    ]
    ran = cluster.allready("launch", *TWO, *given, "--per-node", "run.sh", cwd=tmp_path).succeeded()
    versions = {name: tuple(map(int, own)) for name, *own in re.findall(r"([\w-]+)==(\d+)\.(\d+)", ran.err)}
    assert versions["deepspeed"] >= (0, 17)
    assert versions["hydra-core"] >= (1, 3)
    for launcher in ("accelerate", "trl", "sft", "llama", r"--local_rank=0"):
        assert said(ran, launcher) == [("n1:0", "rank 0 of 2"), ("n2:1", "rank 1 of 2")], ran.err
    assert [source for source, words in said(ran, "lightning") if words.endswith("of 4")] == [
        "n1:1",
        "n1:command",
        "n2:3",
        "n2:command",
    ]
    assert said(ran, "cli") == [("n1:command", "rank 0 of 2"), ("n2:command", "rank 1 of 2")]
    alone = cluster.allready("launch", *TWO, *given, "--no-python", "accelerate", "launch", "fast.py", cwd=tmp_path)
    assert alone.errors == [("separate-worlds", [])], alone.err


@pytest.mark.slow
def test_a_commands_ranks_are_judged_restarted_watched_and_stopped(cluster, tmp_path):
    write(tmp_path, {"trouble.py": TROUBLE})
    command = ("--per-node", "torchrun trouble.py; true")
    failed = cluster.allready("launch", *TWO, *command, cwd=tmp_path)
    assert failed.errors == [("user-exception", ["n2"])], failed.err
    assert re.search(
        r"(?s)Rank 1 on n2 exited with status 1.*ValueError: bad batch", failed.json["findings"][0]["evidence"]
    )
    job = (
        cluster.allready("launch", *TWO, "--detach", "--max-restarts", "1", *command, cwd=tmp_path)
        .succeeded()
        .json["job"]
    )
    try:
        seen = eventually(lambda: (own := cluster.allready("inspect", job)).findings and own, 120)
        assert seen.findings == [("rank-stuck", ["n2"])]
        assert "trouble.py:10" in seen.json["findings"][0]["evidence"]
    finally:
        assert cluster.allready("stop", job).succeeded().findings == []
    printed = cluster.allready("logs", job).err.rpartition("[n2:1] restarted")[2]
    assert "[n2:1] saved" in printed
    assert cluster.leftovers() == ""


def test_a_project_is_installed_and_told_what_was_kept_back(cluster, tmp_path):
    main = "import os, sys\ndef main():\n    print('{}', 'pth' in sys.modules and sys.modules['pth'].__name__, os.environ['A'], os.environ['B_KEY'], open('data/n.txt').read())"
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n[project]\nname = "mine"\nversion = "1"\ndependencies = ["six"]\nscripts = {train = "mine:main"}\n[tool.hatch.build.targets.wheel.force-include]\n"hook.txt" = "mine.pth"',
        "hook.txt": "import six, sys; sys.modules['pth'] = six",
        "src/mine/__init__.py": main.format("old"),
        ".gitignore": "data/\n.env",
        ".env": "\ufeff# mine\r\nexport A='x y'\r\n",
        "data/n.txt": "42",
    }
    write(tmp_path, files)
    options = ("--with-project", "--env-file", ".env", "--env", "B_KEY", "--no-python", "train")
    failed = cluster.allready("launch", *TWO, *options, cwd=tmp_path, env={"B_KEY": "hunter2"})
    assert [cause for cause, _ in failed.errors] == ["file-not-sent"], failed.err
    assert not re.search("hunter2|x y", failed.text)
    write(tmp_path, {"src/mine/__init__.py": main.format("new")})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("B_KEY", "hunter2")
        ran = as_typed(failed, tmp_path).succeeded()
    assert "[n2:1] new six x y hunter2 42" in ran.err, ran.err
    assert "Resolving" not in ran.err, ran.err


def test_a_model_and_a_data_set_load_by_name(cluster, tmp_path):
    """From this machine's cache, as when it is offline itself. The slow test of repositories downloads one."""
    commit, files = "0" * 40, {"token": "hf_secret"}
    for folder, name in (("models--lab--tiny", "model.safetensors"), ("datasets--lab--words", "train.csv")):
        files.update({f"hub/{folder}/refs/main": commit, f"hub/{folder}/snapshots/{commit}/{name}": f"in {name}"})
    env = {"HF_HOME": str(write(tmp_path / "hf", files)), "HF_HUB_OFFLINE": "1"}
    program = "from huggingface_hub import hf_hub_download as get\nprint(open(get('lab/tiny', 'model.safetensors')).read(), open('lab/words/train.csv').read())\nget('lab/other', 'x')"
    write(tmp_path / "work", {"job.py": program})
    given = ("--with", "huggingface-hub", "--hf", "lab/tiny", "--hf", "datasets/lab/words")
    ran = cluster.allready("launch", "--hosts", "n2", "--no-check", *given, tmp_path / "work/job.py", env=env)
    assert "in model.safetensors in train.csv" in ran.err, ran.err
    assert ran.errors == [("offline-download", ["n2"])], ran.err
    assert cluster.try_on("n2", f"grep -R hf_secret /home/admin/.local/state/allready/jobs/{ran.json['job']}").out == ""


def test_a_server_is_forwarded_and_its_workers_end_with_it_and_a_time_limit_holds(cluster, tmp_path):
    script = "if [ $NODE_RANK = 0 ]; then python -m http.server 8123 --bind 127.0.0.1 & until [ -e /tmp/done ]; do sleep .2; done; kill $!; else sleep 999; fi"
    write(tmp_path, {"serve.sh": script, "page": "served"})
    cluster.on("n1", "rm -f /tmp/done")
    options = ("--detach", "--per-node", "--end-with-first")
    job = cluster.allready("launch", *TWO, *options, tmp_path / "serve.sh").succeeded().json["job"]
    port = free_port()
    with cluster.start("forward", job, f"{port}:8123") as forward:
        read_until(forward.stderr, "until Ctrl-C")
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        assert (
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/page").read()
            == b"served"
        )
        os.killpg(forward.pid, signal.SIGINT)
        assert json.loads(forward.communicate()[0])["ok"]
    assert socket.socket().connect_ex(("127.0.0.1", port)) != 0
    cluster.on("n1", "touch /tmp/done")
    assert cluster.allready("logs", "-f", job).findings == []
    limited = cluster.allready(
        "launch", *TWO, "--time", "2s", "--max-restarts", "1", "--per-node", "sleep", "999", cwd=tmp_path
    )
    assert limited.errors == [("time-limit", [])]
    assert cluster.leftovers() == ""


def test_a_shell_has_a_terminal_and_several_jobs_stop_at_once(cluster, tmp_path):
    write(tmp_path, {"debug.py": "answer = 6 * 7\nbreakpoint()\npass"})
    with pexpect.spawn(
        str(BIN / "allready"),
        ["shell", "-i", str(cluster.inventory), "--hosts", "n2"],
        cwd=tmp_path,
        encoding="utf-8",
        timeout=120,
    ) as shell:
        for expected, typed in (
            (r"admin@n2.*\$ ", "python debug.py"),
            (r"\(Pdb\)", "p answer"),
            ("42", "c"),
            (r"\$ ", "exit"),
        ):
            shell.expect(expected)
            shell.sendline(typed)
        shell.expect("allready fetch")
    sleeper = ("--detach", "--no-check", "--per-node", "sleep", "999")
    jobs = [
        cluster.allready("launch", "--hosts", node, "--env", "MARK=mine", *sleeper, cwd=tmp_path)
        .succeeded()
        .json["job"]
        for node in ("n1", "n2", "n3")
    ]
    inside = cluster.allready("shell", jobs[1], stdin="hostname; echo $MARK; ls; exit 3\n")
    assert inside.status == 3, inside.err
    assert inside.out.split()[:3] == ["n2", "mine", "debug.py"], inside.err
    assert [own["id"] for own in cluster.allready("jobs", "--state", "running", "--last", "2").json["jobs"]] == jobs[1:]
    assert cluster.allready("stop", *jobs[:2]).succeeded().err.count("is stopped") == 2
    assert cluster.allready("stop", "--mine").succeeded().json["jobs"] == jobs[2:]
    assert cluster.leftovers() == ""
