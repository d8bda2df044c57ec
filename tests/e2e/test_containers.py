import json

import pytest

from allready.lab import control, host, image
from tests.commands import ROOT, eventually, run
from tests.driving import Site

pytestmark = pytest.mark.lab
BASE = "localhost/lab-base:1"
PACKAGES = {"docker": ["docker.io"], "podman": ["podman", "uidmap", "catatonit"]}
LOOK = "import os, shutil, socket; print('seen', os.getuid(), os.getpid() > 1, socket.gethostbyname('n2'), shutil.disk_usage('/dev/shm').total > 2**29, open('/proc/self/status').read().split('CapEff:')[1].split()[0], flush=True); import time; time.sleep(3600)"


@pytest.fixture(scope="module", params=["docker", pytest.param("podman", marks=pytest.mark.slow)])
def site(request, boot):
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
                ["tar", "-C", str(image.location()), "-cf", str(lab.disk(lab.node("n1")) / "home/base.tar"), "."]
            )
        ).succeeded()
        if engine == "podman":  # its base can reach a repository, and Docker's is offline
            site.on("n1", "tar -rf /home/base.tar -C / ./etc/apt/sources.list.d/lab.list")
            control.ask(lab, "packages", "gcc", "g++", "libc6-dev", "python3.11-dev", "ibverbs-providers")
        site.on("n1", f"{engine} import /home/base.tar {BASE}")
        site.allready("provision").succeeded()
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
    assert (containers(site), site.leftovers()) == ("", "")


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
