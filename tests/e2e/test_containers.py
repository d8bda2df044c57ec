import contextlib
import json
import re

import pytest

from allready.lab import control, host, image
from tests.commands import ROOT, eventually, run
from tests.driving import WITHOUT_TORCH, Site
from tests.e2e import previews

pytestmark = pytest.mark.lab
BASE = "localhost/lab-base:1"
PACKAGES = {"docker": ["docker.io"], "podman": ["podman", "runc", "uidmap", "catatonit"]}
LOOK = "import os, shutil, socket; print('seen', os.getuid(), os.getpid() > 1, socket.gethostbyname('n2'), shutil.disk_usage('/dev/shm').total > 2**29, open('/proc/self/status').read().split('CapEff:')[1].split()[0], flush=True); import time; time.sleep(3600)"
SERVES = """import socket, time, torch.distributed as dist
listener = socket.create_server(("", 40000))
dist.init_process_group("gloo")
print("of", dist.get_world_size())
time.sleep(999)"""
HOLD = """import ctypes, os, six, time
print(six.__version__, open("numbers").read(), os.access("numbers", os.W_OK))
time.sleep(1.5)
ctypes.PyDLL(None).sleep(999)"""


@pytest.fixture(scope="module", params=["docker", pytest.param("podman", marks=pytest.mark.slow)])
def site(request, boot, cluster):
    """The first node has the engine and the base image, since no registry is in reach; provisioning does the rest."""
    engine = request.param
    with boot("boxes", 2) as lab:
        lab.inventory.write_text(
            f"{lab.inventory.read_text()}    allready_runtime: {engine}\n    allready_image_base: {BASE}\n"
        )
        site = Site(lab.inventory, lab)
        site.engine = engine
        site.install(*PACKAGES[engine], nodes=["n1"])
        run(
            *host.as_root(
                ["tar", "-C", str(image.location(12)), "-cf", str(lab.disk(lab.node("n1")) / "home/base.tar"), "."]
            )
        ).succeeded()
        if engine == "podman":  # its base can reach a repository, and Docker's is offline
            site.on("n1", "tar -rf /home/base.tar -C / ./etc/apt/sources.list.d/lab.list")
            control.ask(lab, "packages", "gcc", "g++", "libc6-dev", "python3.11-dev", "ibverbs-providers", "crun")
            assert site.try_on("n1", "command -v crun").status != 0
        site.on("n1", f"{engine} import /home/base.tar {BASE}")
        assert "which amounts to root" in previews.provision(site) or engine == "podman"
        yield site


def containers(site):
    return "".join(site.everywhere(f"cd /; sudo -u admin XDG_RUNTIME_DIR=/run/user/1000 {site.engine} ps -aq"))


def test_every_node_has_the_same_image_and_keeps_it(site):
    assert len(set(site.everywhere(f"{site.engine} image inspect -f '{{{{.Id}}}}' localhost/allready:current"))) == 1
    assert site.allready("provision").succeeded().json["changed"] == {}
    assert site.allready("check").succeeded().findings == []


def test_the_image_gets_compilers_and_rdma_libraries_where_they_can_be_had(site):
    record = json.loads(site.on("n2", f"cat /opt/allready/images/{site.engine}.json"))
    assert record["lacks"] == ([] if site.engine == "podman" else ["compiler", "verbs"])


def test_the_benchmark_and_ddp_run_inside(site):
    counts, world = ("1,2", 3) if site.engine == "docker" else ("1", 2)
    assert (
        site.allready("bench", "--nproc-per-node", counts, "--max-bytes", "16K").succeeded().json["world_size"] == world
    )
    trained = site.allready(
        "launch", "--nodes", "2", "--no-check", ROOT / "examples/ddp.py", "--steps", "20"
    ).succeeded()
    assert "finished 20 steps on 2 ranks" in trained.err
    record = json.loads(site.on("n1", f"cat ~admin/.local/state/allready/jobs/{trained.json['job']}/n1/job.json"))
    assert record["container"]["read_only"] == []  # Docker would pass over an empty path, which Podman refuses
    assert containers(site) == ""
    assert site.leftovers() == ""


def test_a_jobs_own_image_goes_from_the_node_that_has_it_to_the_other(site, tmp_path):
    as_admin = f"cd /; sudo -u admin XDG_RUNTIME_DIR=/run/user/1000 {site.engine}"
    site.on("n1", f"{as_admin} import --change 'ENV MARK=mine' /home/base.tar localhost/mine:1")
    ran = site.launch("--image", "localhost/mine:1", "--independent", "--per-node", "printenv", "MARK", cwd=tmp_path)
    assert ran.succeeded().err.count("] mine\n") == 2


def test_what_a_job_saves_under_tmp_outlasts_its_container(site, tmp_path):
    script = "mkdir /tmp/torch_run /tmp/torchinductor_admin; echo weights | tee /tmp/torch_run/model /tmp/torchinductor_admin/x"
    job = site.launch("--nodes", "1", "--per-node", script, cwd=tmp_path).succeeded().json["job"]
    site.allready("fetch", job, "--merge", "-o", tmp_path / "got").succeeded()
    fetched = [path for path in (tmp_path / "got/allready-home").rglob("*") if path.is_file()]
    assert [(path.parent.name, path.read_text()) for path in fetched] == [("torch_run", "weights\n")]


@contextlib.contextmanager
def site_account_on_a_file_server(site):
    """On n2. FUSE stands in for NFS, and like an account from LDAP this one has no subordinate ids."""
    site.install("bindfs", nodes=["n2"])
    # The node's own /var/lib is an overlay, on which Podman cannot keep a store.
    site.on(
        "n2", "install -d -m 1777 /var/lib/containers/plain; mount --bind /var/lib/containers/plain /var/lib/allready"
    )
    forget = "cd /; sudo -u admin XDG_RUNTIME_DIR=/run/user/1000 podman system migrate || true"
    site.on(
        "n2", f"{forget}; sed -i.old /admin/d /etc/subuid /etc/subgid; [ -e /dev/fuse ] || mknod /dev/fuse c 10 229"
    )
    site.on(
        "n2",
        "rm -rf /run/user/1000/libpod /run/user/1000/containers; systemd-run -q -p Type=forking bindfs -o subtype=nas /home /home",
    )
    try:
        assert "fuse.nas" in site.on("n2", "findmnt -no FSTYPE /home")
        yield
    finally:
        site.on(
            "n2", "umount -l /home /var/lib/allready; mv /etc/subuid.old /etc/subuid; mv /etc/subgid.old /etc/subgid"
        )


@pytest.mark.slow
def test_a_commands_own_torchrun_forms_one_world_inside_and_its_ports_are_its_owners(site, tmp_path):
    (tmp_path / "job.py").write_text(SERVES)
    job = site.allready("launch", "--detach", "--no-check", "--per-node", "torchrun", "job.py", cwd=tmp_path)
    try:
        eventually(lambda: "[n2:1] of 2" in site.allready("logs", job.succeeded().json["job"]).err, 120)
        callers = [
            site.try_on("n2", f"sudo -u {user} timeout 2 bash -c 'true </dev/tcp/10.77.0.11/40000'").status
            for user in ("admin", "nobody")
        ]
        assert callers[0] == 0
        assert callers[1] != 0
        assert not site.from_outside("n1", 40000)
        assert site.allready("shell", job.json["job"], stdin="ls; exit\n").succeeded().out.startswith("job.py")
    finally:
        site.allready("stop", job.json["job"]).succeeded()
    assert containers(site) == ""
    assert site.leftovers() == ""


@pytest.mark.slow
def test_deny_closes_what_docker_publishes(site):
    if site.engine != "docker":
        pytest.skip("only Docker's daemon publishes ports past the firewall")
    site.on("n1", f"docker run -d --name open -p 8888:8888 {BASE} python3 -m http.server 8888")
    try:
        eventually(lambda: site.from_outside("n1", 8888))
        site.allready("provision", "-e", "allready_firewall=deny").succeeded()
        assert not site.from_outside("n1", 8888)
        site.on("n2", "bash -c 'true </dev/tcp/10.77.0.11/8888'")
    finally:
        site.on("n1", "docker rm -f open")
        site.allready("provision").succeeded()


@pytest.mark.slow
def test_data_packages_and_the_watch_reach_inside(site, tmp_path):
    look_inside(site, tmp_path)


def look_inside(site, tmp_path):
    (tmp_path / "numbers").write_text("42")
    (tmp_path / "job.py").write_text(HOLD)
    given = ("--data", tmp_path / "numbers", "--with", "six==1.16.0", tmp_path / "job.py")
    job = site.allready("launch", "--detach", "--no-check", "--hosts", "n2", *given).succeeded().json["job"]
    try:
        eventually(
            lambda: [
                r for r in site.allready("inspect", job).json["ranks"] if r["holds_gil"] and "job.py:4" in r["line"]
            ],
            120,
        )
        assert "[n2:0] 1.16.0 42 True" in site.allready("logs", job).err
    finally:
        site.allready("stop", job).succeeded()


@pytest.mark.slow
def test_a_container_is_the_users_own_and_ends_even_if_its_supervisor_is_killed(site, tmp_path):
    (tmp_path / "job.py").write_text(LOOK)
    job = site.allready("launch", "--detach", "--no-check", "--nodes", "2", tmp_path / "job.py").succeeded().json["job"]
    where = f"/home/admin/.local/state/allready/jobs/{job}/n2"
    seen = eventually(lambda: site.on("n2", f"cat {where}/rank-1.log 2>/dev/null || true"))
    assert seen.split() == ["seen", "1000", "True", "10.77.0.12", "True", "0000000000000000"]
    site.on("n2", f"kill -9 $(python3 -c \"import json; print(json.load(open('{where}/status.json'))['pid'])\")")
    eventually(lambda: (containers(site), site.leftovers()) == ("", ""))


@pytest.mark.slow
def test_a_job_that_waits_keeps_its_image_through_a_change(site, tmp_path, request):
    def queued(*words):
        done = site.allready("launch", "--detach", "--wait", "--no-check", "--per-node", *words, cwd=tmp_path)
        return done.succeeded().json["job"]

    request.addfinalizer(lambda: site.allready("provision").succeeded())
    holder, waiter = queued("--hosts", "n1", "sleep", "999"), queued("python", "-c", "import torch")
    try:
        site.allready("provision", "-e", "allready_image_base=", "-e", f"allready_image={BASE}").succeeded()
    finally:
        site.allready("stop", holder).succeeded()
    site.allready("logs", "--follow", waiter).succeeded()


@pytest.mark.slow
def test_the_users_own_dockerfile_and_a_ready_image(site, tmp_path, request):
    if site.engine != "docker":
        pytest.skip("one engine is enough for the choice of recipe")
    request.addfinalizer(lambda shared=site: shared.allready("provision").succeeded())
    (tmp_path / "inventory.yml").write_text(
        site.inventory.read_text().replace(f"    allready_image_base: {BASE}\n", "")
    )
    site = Site(tmp_path / "inventory.yml", site.lab)
    (tmp_path / "METADATA").write_text("Name: torch\nVersion: 2.1.0\n")
    (tmp_path / "Dockerfile").write_text(
        f"FROM {BASE}\nCOPY METADATA /usr/lib/python3/dist-packages/torch-2.1.0.dist-info/\n"
    )
    own = ("-e", f"allready_dockerfile={tmp_path}/Dockerfile")
    site.allready("provision", *own).succeeded()
    assert site.allready("bench", *own).errors == [("no-matching-stack", ["n1", "n2"])]
    ready = ("-e", f"allready_image={BASE}")
    site.allready("provision", *ready).succeeded()
    assert site.allready("check", *ready).errors == [("environment-missing", ["n1", "n2"])]


@pytest.mark.slow
def test_with_a_shared_home_the_engines_files_are_on_the_local_disk(site, tmp_path):
    with site_account_on_a_file_server(site):
        look_inside(site, tmp_path)
        local = site.on("n2", "ls /var/lib/allready/allready-1000").split()
    assert {"docker": {"jobs", "depot"}, "podman": {"podman"}}[site.engine] <= set(local)


@pytest.mark.slow
def test_leaving_the_engine_takes_its_image_and_the_administrators_group(site):
    """It comes last, since the others need both."""
    assert re.search(r"image +[\d.]+ [MG]B", site.allready("clean").succeeded().err)
    site.without_torch()
    previews.provision(site, "-e", "allready_runtime=native", *WITHOUT_TORCH)
    assert "".join(site.everywhere(f"{site.engine} images -q localhost/allready; ls /opt/allready/images")) == ""
    assert "docker" not in "".join(site.everywhere("id -Gn admin"))
