"""Someone else's Slurm, as its user without root, who can log in to n1 only."""

import contextlib
import json
import os
import re
import signal
import time
import urllib.request
from pathlib import Path

import pexpect
import pytest

from tests.commands import eventually, run
from tests.driving import BIN, Site, allready, read_until
from tests.e2e import images
from tests.ports import free_port

pytestmark = pytest.mark.lab
SLOW = pytest.mark.slow
SAVER = Path(__file__).with_name("saver.py")
TWO = ("--nodes", "2")
SLEEPER = ("--detach", "--per-node", "sleep", "999")
AWKWARD = "it's $HOME %j"
JOB = """import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.ones(1))
def ancestors(pid):
    stat = open(f"/proc/{pid}/stat").read()
    return stat + (ancestors(parent) if (parent := int(stat.rpartition(")")[2].split()[1])) else "")
print(int(total), sys.argv[1:], "slurmstepd" in ancestors(os.getpid()), sorted(os.listdir("kept")))
open(f"kept/{os.environ['MARK']}{dist.get_rank()}", "w").close()
dist.destroy_process_group()
"""
IN_THE_IMAGE = """import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.ones(1))
print(int(total), os.path.exists("/in-the-image"))
dist.destroy_process_group()
"""
STUCK = """import time, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 1:
    time.sleep(999)
dist.barrier()
"""


@pytest.fixture(scope="module")
def site(boot):
    with boot("site", 3, slurm=True) as lab:
        site = Site(lab.site_inventory, lab)
        site.allready("provision").succeeded()
        yield site


def queue(site):
    return site.on("n1", "squeue --noheader --format=%T").split()


def left_running(site):
    look = "ps -u student -o args= | grep -Ev 'sshd|systemd|sd-pam|dbus' || true"
    return "".join(site.everywhere(look))


def printed(site, job):
    return site.allready("logs", job).err


@contextlib.contextmanager
def launched(site, *arguments, **options):
    job = site.allready("launch", *arguments, **options).succeeded().json["job"]
    try:
        yield job
    finally:
        site.allready("stop", "--grace", "0", job)


def test_a_student_gets_from_an_account_to_a_verified_all_reduce(site, tmp_path):
    assert run(*site.lab.ssh(site.lab.node("n2"))[:-1], "-oControlPath=none", "student@n2", "true").status == 255
    way_in = {"ANSIBLE_SSH_CONTROL_PATH_DIR": str(site.lab.access / "control")}
    written = allready(
        "init", "--site-slurm", "student@n1", "--ssh-config", site.lab.ssh_config, cwd=tmp_path, env=way_in
    )
    assert re.findall(r"(?m)^(\w+) +2 +2 ", written.succeeded().text) == ["main", "urgent"]
    bench = allready("bench", "--json", "--max-bytes", "1M", cwd=tmp_path, env=way_in).succeeded()
    assert {own["wrong"] for own in bench.json["results"]} == {0}
    assert "2 ranks on n2, n3" in bench.err
    assert site.allready("check").succeeded().findings == [("port-exposed", ["n2", "n3"])]
    assert "Nothing to change" in site.allready("provision").succeeded().err
    assert queue(site) == []
    assert left_running(site) == ""
    assert site.allready("jobs").json["jobs"] == []


def test_a_job_descends_from_srun_and_is_fetched_and_resumed_after_slurm_has_forgotten_it(site, tmp_path):
    (tmp_path / "project/kept").mkdir(parents=True)
    (tmp_path / "project/job.py").write_text(JOB)
    first = site.allready("launch", *TWO, "--env", "MARK=a", tmp_path / "project/job.py", AWKWARD).succeeded()
    assert f"[n3:1] 2 {[AWKWARD]} True" in first.err
    job = first.json["job"]
    eventually(lambda: not queue(site))
    site.on("n1", "systemctl stop slurmctld; rm /var/lib/slurm/slurmctld/job_state*; systemctl start slurmctld")
    assert [(own["state"], own["nodes"]) for own in site.allready("jobs").json["jobs"]] == [("succeeded", ["n2", "n3"])]
    second = site.allready("launch", "--resume", job, "--env", "MARK=b", tmp_path / "project/job.py").succeeded()
    assert "1 [] True ['a0', 'a1']" in second.err
    site.allready("fetch", second.json["job"], "-o", tmp_path / "out").succeeded()
    assert sorted(os.listdir(tmp_path / "out/kept")) == ["a0", "a1", "b0"]


@SLOW
def test_an_image_runs_with_the_sites_apptainer(site, cluster, tmp_path):
    sif = images.sif(cluster)
    assert "allready_site_modules" in site.allready("bench", "--image", sif).json["findings"][0]["fix"]
    (tmp_path / "job.py").write_text(IN_THE_IMAGE)
    with images.as_a_sites_own(site):
        bench = site.allready("bench", "--image", sif, "--max-bytes", "1K").succeeded()
        assert bench.json["world_size"] == 2
        assert {row["wrong"] for row in bench.json["results"]} == {0}
        assert site.allready("launch", *TWO, "--image", sif, tmp_path / "job.py").succeeded().err.count("] 2 True") == 2


def test_a_stuck_rank_is_named_with_its_line_and_stop_leaves_the_queue_empty(site, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    with launched(site, *TWO, "--detach", "--sbatch=--exclusive", tmp_path / "stuck.py") as job:
        waiting = site.allready("launch", *SLEEPER, cwd=tmp_path).succeeded()
        assert "other jobs have what it needs" in waiting.err
        seen = eventually(lambda: (own := site.allready("inspect", job)).findings and own, 120)
        assert seen.findings == [("rank-stuck", ["n3"])]
        assert "stuck.py:5" in seen.text
        inside = site.allready("shell", job, stdin="hostname; ls; exit 3\n")
        assert inside.status == 3, inside.err
        assert inside.out.split()[:2] == ["n2", "stuck.py"], inside.err
        assert site.allready("stop", waiting.json["job"], job).succeeded().findings == []
        assert queue(site) == []
        assert left_running(site) == ""
    assert [own["state"] for own in site.allready("jobs", "--last", "2").json["jobs"]] == ["stopped"] * 2


@pytest.mark.parametrize("asked", ["--partition=staff", "--sbatch=--mem=900G", "--sbatch=--cpus-per-task=64"])
def test_what_slurm_refuses_comes_with_what_it_would_accept(site, asked):
    refused = site.allready("launch", asked, SAVER)
    assert refused.errors == [("slurm-refused", [])]
    assert queue(site) == []
    assert "--partition main: up to 2 node(s) with no GPUs, 4 CPUs and 4000 MB" in refused.json["findings"][0]["fix"]


def test_a_job_waits_while_its_nodes_are_out_of_service(site, tmp_path):
    site.on("n1", "scontrol update NodeName=n2,n3 State=DRAIN Reason=repairs")
    try:
        waiting = site.allready("launch", *SLEEPER, cwd=tmp_path).succeeded()
        assert queue(site) == ["PENDING"]
    finally:
        site.on("n1", "scontrol update NodeName=n2,n3 State=RESUME")
    eventually(lambda: queue(site) == ["RUNNING"], 120)
    site.allready("stop", waiting.json["job"]).succeeded()


def test_a_launch_without_slurm_keeps_off_the_node_that_slurm_has_given(site, tmp_path):
    (tmp_path / "job.py").write_text("")
    with launched(site, "--sbatch=--nodelist=n2", *SLEEPER, cwd=tmp_path):
        eventually(lambda: queue(site) == ["RUNNING"])
        refused = Site(site.lab.inventory).allready("launch", "--hosts", "n2", "--no-check", tmp_path / "job.py")
    assert ("gpu-busy", ["n2"]) in refused.errors
    assert "--site-slurm" in refused.err


def test_the_time_limit_leaves_the_ranks_one_signal_and_their_grace(site):
    ran = site.allready("launch", *TWO, "--time", "1m", "--grace", "20", SAVER, "9999", "0.1")
    assert ran.errors == [("time-limit", [])], ran.err
    assert ran.err.count("after 1 SIGTERM") == 2, ran.err
    assert "TIME LIMIT" not in ran.err


@SLOW
def test_a_checkpoint_may_take_longer_than_slurm_would_wait(site, tmp_path):
    saves = "import signal, time\nsignal.signal(15, lambda *_: (print('told'), time.sleep(40), print('saved'), exit()))"
    (tmp_path / "slow.py").write_text(f"{saves}\ntime.sleep(999)")
    ran = site.allready("launch", "--time", "1m", "--grace", "50", tmp_path / "slow.py")
    assert ran.errors == [("time-limit", [])]
    assert re.findall(":0] (.*)", ran.err) == ["told", "saved"]


@SLOW
def test_a_limit_that_the_staff_have_raised_holds(site):
    with launched(site, "--detach", "--time", "2m", SAVER, "900", "0.1") as job:
        eventually(lambda: "begins at step 0" in printed(site, job))
        site.on("n1", "scontrol update JobId=$(squeue -h -o %i) TimeLimit=10")
        site.allready("logs", "--follow", job).succeeded()


@SLOW
@pytest.mark.parametrize("outage", [0, 60])
def test_a_job_is_requeued_though_slurm_is_down_at_its_limit(site, outage):
    """Without an `outage`, Slurm is back just after the first try. With one, the limit has long passed by then."""
    with launched(site, "--detach", "--requeue", "--time", "1m", "--grace", "20", SAVER, "9999", "0.1") as job:
        eventually(lambda: "begins at step 0" in printed(site, job))
        site.on("n1", "systemctl stop slurmctld")
        try:
            log = f"/home/student/.local/state/allready/jobs/{job}/n1/.slurm/slurm.log"
            eventually(lambda: "requeued" in site.on("n1", f"cat {log}"), 120)
            time.sleep(outage)
        finally:
            site.on("n1", "systemctl start slurmctld")
        eventually(lambda: re.search("begins at step [1-9]", printed(site, job)), 120)


def test_another_cluster_with_the_same_home_leaves_a_job_alone(site, tmp_path):
    changes = "s/^ClusterName=.*/ClusterName=other\\nSlurmctldPort=7817\\nSlurmdPort=7818/; s,/slurmctld,/other,"
    site.on(
        "n1", f"sed '{changes}' /etc/slurm/slurm.conf > /etc/slurm/other.conf; install -d -o slurm /var/lib/slurm/other"
    )
    with launched(site, *SLEEPER, cwd=tmp_path) as job:
        eventually(lambda: queue(site) == ["RUNNING"])
        site.on("n1", "systemd-run -q --unit other slurmctld -D -f /etc/slurm/other.conf")
        site.on("n1", "sed -i '1i export SLURM_CONF=/etc/slurm/other.conf' ~student/.bashrc")
        try:
            eventually(lambda: site.try_on("n1", "SLURM_CONF=/etc/slurm/other.conf squeue").status == 0)
            time.sleep(5)  # Slurm's last word is kept for this long
            there = site.allready("jobs", "--last", "1").json["jobs"]
            site.allready("clean", job, "--yes")
        finally:
            site.on("n1", "sed -i 1d ~student/.bashrc; systemctl stop other")
        assert [own["state"] for own in there + site.allready("jobs", "--last", "1").json["jobs"]] == ["running"] * 2
        site.allready("stop", job).succeeded()
        assert queue(site) == []


def test_gpus_that_slurm_does_not_count_are_the_jobs_if_it_has_the_whole_node(site, tmp_path):
    """The two cards are a stand-in for nvidia-smi."""
    cards = "".join(f"echo {n}, GPU-{n}, 00000000:0{n}:00.0, 580.178.04\n" for n in (0, 1))
    site.put("n2", "/usr/local/bin/nvidia-smi", f"#!/bin/sh\necho index, uuid, pci.bus_id, driver_version\n{cards}")
    site.on("n2", "chmod +x /usr/local/bin/nvidia-smi")
    (tmp_path / "job.py").write_text("import os; print('sees', os.environ['CUDA_VISIBLE_DEVICES'])")
    try:
        part = site.allready("launch", "--sbatch=--nodelist=n2", tmp_path / "job.py")
        whole = site.allready("launch", "--sbatch=--nodelist=n2", "--sbatch=--exclusive", tmp_path / "job.py")
        site.allready("launch", "--sbatch=--nodelist=n2", "-e", "allready_device=cpu", tmp_path / "job.py").succeeded()
    finally:
        site.on("n2", "rm /usr/local/bin/nvidia-smi")
    assert part.errors == [("gpu-count", ["n2"])], part.err
    assert "--sbatch=--exclusive" in part.err, part.err
    assert whole.succeeded().err.count("sees 0,1") == 2


@SLOW
def test_a_job_that_needs_three_time_limits_ends_with_the_weights_of_an_undisturbed_one(site):
    undisturbed = site.allready("launch", *TWO, SAVER, "1000", "0").succeeded()
    ran = site.allready("launch", *TWO, "--time", "1m", "--grace", "10", "--requeue", SAVER, "1000", "0.09").succeeded()
    assert len(re.findall(r":0\] saved step \d+ after 1 SIGTERM", ran.err)) >= 2, ran.err
    assert re.findall(r":0\] (weights .*)", ran.err) == re.findall(r":0\] (weights .*)", undisturbed.err) != []
    assert queue(site) == []


@SLOW
@pytest.mark.parametrize("requeue", [("--requeue",), ()])
def test_a_preempted_job_saves_and_goes_on_if_it_is_to(site, requeue):
    with launched(site, *TWO, "--detach", *requeue, SAVER, "200", "0.1") as job:
        eventually(lambda: "begins at step 0" in printed(site, job))
        site.on("n1", "cd /; srun --partition urgent --nodes 2 --exclusive sleep 3")
        ended = site.allready("logs", "--follow", job)
    assert ":0] saved step" in ended.err, ended.err
    assert (ended.errors, ":0] weights" in ended.err) == (([], True) if requeue else ([("preempted", [])], False))


@SLOW
def test_a_job_that_fails_or_is_stopped_is_not_requeued(site, tmp_path):
    (tmp_path / "bad.py").write_text("1 / 0")
    assert site.allready("launch", "--requeue", tmp_path / "bad.py").errors[0][0] == "user-exception"
    with launched(site, *TWO, "--detach", "--requeue", SAVER, "9999", "0.1") as job:
        eventually(lambda: "begins at step 0" in printed(site, job))
        site.allready("stop", job).succeeded()
    assert printed(site, job).count("after 1 SIGTERM") == 2
    assert queue(site) == []


@SLOW
def test_too_much_memory_is_named(site, tmp_path):
    (tmp_path / "greedy.py").write_text("import time\nkept = b'x' * (900 << 20)\ntime.sleep(99)")
    ran = site.allready("launch", "--sbatch=--mem=600M", tmp_path / "greedy.py")
    assert [cause for cause, _ in ran.errors] == ["host-oom"], ran.err


@SLOW
def test_a_node_that_dies_is_named(site):
    with launched(site, *TWO, "--detach", SAVER, "9999", "0.1") as job:
        eventually(lambda: "begins at step 0" in printed(site, job))
        with site.broken("dead-node n3"):
            ended = site.allready("logs", "--follow", job)
    eventually(lambda: site.on("n1", "sinfo -h -p main -o %T").split() == ["idle"], 120)
    assert ended.errors == [("peer-lost", ["n3"])], ended.err
    assert "--resume" in ended.json["findings"][0]["fix"], ended.err


@SLOW
def test_a_slurm_that_is_down_is_named_and_harms_no_job(site):
    with launched(site, *TWO, "--detach", SAVER, "150", "0.1") as job:
        eventually(lambda: "begins at step 0" in printed(site, job))
        site.on("n1", "systemctl stop slurmctld")
        try:
            refused, ended = site.allready("launch", SAVER), site.allready("logs", "--follow", job)
        finally:
            site.on("n1", "systemctl start slurmctld")
    assert [cause for cause, _ in refused.errors] == ["slurm-down"]
    assert ended.errors == []
    assert "weights" in ended.err
    eventually(lambda: not queue(site), 120)


@SLOW
def test_a_launcher_with_packages_forms_one_world_and_a_server_is_forwarded(site, tmp_path):
    (tmp_path / "sum.py").write_text(
        "import crcmod._crcfunext, torch.distributed as d\nd.init_process_group('gloo')\nprint('of', d.get_world_size())"
    )
    site.install("gcc", "python3-dev", "libc6-dev", nodes=["n2", "n3"])
    script = "torchrun --standalone sum.py && python -m http.server 8123 --bind 127.0.0.1"
    with launched(site, *TWO, "--detach", "--with", "crcmod", "--per-node", script, cwd=tmp_path) as job:
        eventually(lambda: "Serving HTTP" in printed(site, job))
        assert "[n3:1] of 2" in printed(site, job)
        port = free_port()
        with site.start("forward", job, f"{port}:8123") as forward:
            read_until(forward.stderr, "until Ctrl-C")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert opener.open(f"http://127.0.0.1:{port}/sum.py").read() == (tmp_path / "sum.py").read_bytes()
            os.killpg(forward.pid, signal.SIGINT)
            assert json.loads(forward.communicate()[0])["ok"]
        eventually(lambda: "srun" not in site.on("n1", "ps -u student -o comm= || true"))


@SLOW
def test_a_shell_is_a_job_on_a_compute_node(site, tmp_path):
    words = ["shell", "-i", str(site.inventory)]
    with pexpect.spawn(str(BIN / "allready"), words, cwd=tmp_path, encoding="utf-8", timeout=120) as shell:
        shell.expect(r"student@n[23].*\$ ")
        shell.sendline("python -c 'import torch; print(torch.ones(6).sum() * 7)'; exit")
        shell.expect(r"tensor\(42")
        shell.expect(pexpect.EOF)
    eventually(lambda: not queue(site))


@SLOW
def test_a_newer_slurm_hands_out_its_gpus(boot, site, tmp_path):
    """The GPUs are stand-ins, so the job only says which it sees."""
    (tmp_path / "job.py").write_text(
        "import os; print('sees', os.environ['CUDA_VISIBLE_DEVICES'], 'of', os.environ['WORLD_SIZE'])"
    )
    with boot("newer", 3, "none", "3xA100", "3xA100", slurm=True, debian=13) as lab:
        newer = Site(lab.site_inventory, lab).borrow_python()
        assert " 24." in newer.on("n1", "sinfo --version")
        refused = newer.allready("launch", tmp_path / "job.py")
        assert [cause for cause, _ in refused.errors] == ["environment-missing"]
        lab.site_inventory.write_text(lab.site_inventory.read_text() + "    allready_variant: cpu\n")
        assert "Stand-in A100 with driver 580" in newer.allready("provision").succeeded().err
        with launched(newer, *TWO, *SLEEPER, cwd=tmp_path):
            ran = newer.allready("launch", *TWO, "--nproc-per-node", "2", tmp_path / "job.py").succeeded()
        assert ran.err.count("sees 1,2 of 4") == 4, ran.err
        assert newer.allready("bench", "--max-bytes", "1M", "-e", "allready_device=cpu").succeeded().json["results"]
