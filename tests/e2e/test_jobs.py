import json
import os
import re
import signal

import pytest

from allready.lab import host
from tests.commands import ROOT, eventually, run

pytestmark = pytest.mark.lab
AWKWARD = [
    "two words",
    "it's",
    '"q"',
    "$HOME",
    "$$",
    "${local_rank}",
    "100%",
    "%h",
    "{{ 7*7 }}",
    "",
    "--nnodes",
    "-m",
    "--json",
    "a\nb",
    "é",
    "\\",
]
JOB = """
import json, os, sys, time
rank = int(os.environ["RANK"])
if sys.argv[1] == "echo":
    files = sorted(os.path.join(d, f) for d, _, fs in os.walk(".") for f in fs if "pycache" not in d)
    json.dump({"args": sys.argv[2:], "env": os.environ.get("NOTE"), "files": files}, open("out.json", "w"))
elif sys.argv[1] == "raise":
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    dist.barrier()
    if rank == 1:
        raise ValueError("bad batch 17")
    dist.all_reduce(torch.ones(1))
else:
    print("waiting as rank", rank)
    time.sleep(3600)
"""


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "my project"
    for name, text in {
        "pkg/job.py": JOB,
        "pyproject.toml": "",
        ".gitignore": "data/\n*.ckpt\n",
        "data/big": "",
        "pkg/old.ckpt": "",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def states(site):
    return {job["id"]: (job["state"], job["exit"]) for job in site.allready("jobs").succeeded().json["jobs"]}


def read_until(stream, text):
    seen = ""
    while text not in seen:
        line = stream.readline()
        assert line, seen
        seen += line
    return seen


def detached(site, project, *options):
    job = (
        site.allready("launch", "--detach", "--no-check", *options, project / "pkg/job.py", "wait")
        .succeeded()
        .json["job"]
    )
    eventually(
        lambda: site.on("n2", f"cat /home/admin/.local/state/allready/jobs/{job}/n2/rank-1.log 2>/dev/null || true")
    )
    return job


def test_arguments_arrive_byte_for_byte_and_outputs_can_be_fetched(cluster, project, tmp_path):
    note = "a $B {{ c }} %d=e"
    launched = cluster.allready(
        "launch", "--hosts", "n3,n1", "--env", f"NOTE={note}", "-m", "pkg.job", "echo", *AWKWARD, cwd=project
    )
    cluster.allready("fetch", launched.succeeded().json["job"], "-o", tmp_path / "got").succeeded()
    assert sorted(path.name for path in (tmp_path / "got/n1").iterdir() if path.name != "logs") == ["out.json"]
    seen = json.loads((tmp_path / "got/n3/out.json").read_text())
    assert seen == {"args": AWKWARD, "env": note, "files": ["./.gitignore", "./pkg/job.py", "./pyproject.toml"]}


def test_the_playbook_runs_a_script_from_shared_storage(cluster):
    cluster.on("n1", "install -d -o admin /srv/shared")
    cluster.put("n1", "/srv/shared/job.py", JOB)
    variables = {
        "script": "job.py",
        "script_args": ["echo", *AWKWARD],
        "shared": True,
        "project": "/srv/shared",
        "nodes": 1,
    }
    cluster.playbook("launch.yml", "-e", json.dumps(variables)).succeeded()
    assert json.loads(cluster.on("n1", "cat /srv/shared/out.json"))["args"] == AWKWARD


def test_the_first_real_error_is_shown_and_nothing_is_left(cluster, project):
    result = cluster.allready("launch", "--nodes", "3", project / "pkg/job.py", "raise")
    assert (result.status, result.findings) == (1, [("user-exception", ["n2"])])
    evidence = result.json["findings"][0]["evidence"]
    for part in ("Rank 1 on n2", "Traceback", "ValueError: bad batch 17"):
        assert part in evidence
    assert re.search(r"^\[n2:1\] .*ValueError", result.err, re.MULTILINE)
    assert cluster.leftovers() == ""
    assert states(cluster)[result.json["job"]] == ("failed", 1)
    assert cluster.allready("logs", result.json["job"]).findings == result.findings


def test_two_jobs_at_once_and_stopping_one(cluster, project):
    old = "/home/admin/.local/state/allready/jobs/20200101-000000-aaaa"
    cluster.on("n1", f"sudo -u admin mkdir -p {old}/n1; touch -d 2020-01-01 {old}/n1")
    first, second = (detached(cluster, project, "--nodes", "2") for _ in range(2))
    cluster.on("n1", f"test ! -e {old}")
    cluster.try_on("n1", "loginctl terminate-session $(loginctl list-sessions --no-legend | awk '{print $1}')")
    cluster.allready("stop", first).succeeded()
    assert [states(cluster)[job] for job in (first, second)] == [("stopped", 143), ("running", None)]
    with cluster.start("logs", "-f", second) as following:
        read_until(following.stderr, "[n2:1] waiting as rank 1")
        cluster.allready("stop", second).succeeded()
        assert following.wait() == 0
    assert cluster.leftovers() == ""
    assert cluster.allready("stop", "20200101-000000-bbbb").status == 2


def test_ctrl_c_stops_the_job_everywhere(cluster, project):
    with cluster.start("launch", "--nodes", "2", project / "pkg/job.py", "wait") as launch:
        read_until(launch.stderr, "[n2:1] waiting")
        os.killpg(launch.pid, signal.SIGINT)
        assert json.loads(launch.communicate()[0])["findings"][0]["cause"] == "interrupted"
    assert (launch.returncode, cluster.leftovers()) == (130, "")


def test_a_cut_link_ends_a_detached_job(cluster, project):
    job = detached(cluster, project, "--nodes", "3")
    port = host.as_root(["nsenter", f"--net={cluster.lab.switch}", "ip", "link", "set", "n2"])
    run(*port, "down").succeeded()
    try:
        eventually(lambda: cluster.leftovers(["n1", "n3"]) == "")
    finally:
        run(*port, "up").succeeded()
    eventually(lambda: cluster.leftovers() == "")
    assert cluster.allready("logs", job).errors == [("peer-lost", ["n2"])]


def test_ddp_finishes_from_its_checkpoint_after_a_worker_is_killed(cluster):
    options = ("--nodes", "2", "--max-restarts", "2", ROOT / "examples/ddp.py", "--steps", "80", "--pause", "0.05")
    with cluster.start("launch", *options) as launch:
        read_until(launch.stderr, "step 20:")
        cluster.on("n2", "kill -9 $(pgrep -f 'examples/ddp.py --steps')")
        rest = launch.stderr.read()
    assert launch.returncode == 0, rest
    assert re.search(r"resumed from step [246]0\n(.|\n)*finished 80 steps on 2 ranks", rest)


def test_the_rpc_example_learns(cluster):
    result = cluster.allready("launch", "--nodes", "3", ROOT / "examples/rpc_split.py", "--steps", "60").succeeded()
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", result.err)]
    assert losses[-1] < losses[0] / 2
