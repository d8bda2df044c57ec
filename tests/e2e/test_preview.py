"""What `--check --diff` shows is what a provision does. The driver's and Docker's tests hold theirs to it too."""

import pytest
import yaml

from allready.lab import control
from tests.commands import eventually, run
from tests.driving import Site
from tests.e2e import previews
from tests.e2e.test_slurm import PACKAGES

pytestmark = pytest.mark.lab
RELOADS = "journalctl -q _PID=1 | grep -c Reloading || true"


@pytest.fixture(scope="module")
def site(boot, cluster, tmp_path_factory):
    """`cluster` has put the wheels' hashes in the cache, which a dry run does not fetch."""
    directory = tmp_path_factory.mktemp("preview")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "key").succeeded()
    with boot("preview", 2) as lab:
        control.ask(lab, "packages", *PACKAGES, "nfs-kernel-server")
        site = Site(directory / "hosts.yml", lab)
        site.key = (directory / "key.pub").read_text().strip()
        yield site


def declare(site, first_node=None, **settings):
    inventory = yaml.safe_load(site.lab.inventory.read_text())
    inventory["cluster"]["vars"].update({f"allready_{name}": value for name, value in settings.items()})
    inventory["cluster"]["hosts"]["n1"] = {**(inventory["cluster"]["hosts"]["n1"] or {}), **(first_node or {})}
    site.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))


def is_settled(site):
    """No role is so much as entered, except to renew the copy of Slurm's data."""
    printed = site.playbook("playbooks/provision.yml").succeeded().out
    tasks = [line for line in printed.splitlines() if line.startswith("TASK") and "Renew /var/lib/slurm/" not in line]
    return {line.split()[1] for line in tasks} == {
        "[allready.cluster.common",
        "[allready.cluster.provision",
    } and "changed: " not in printed


def test_the_share_is_shown_on_its_server_and_its_client(site):
    """The lab's kernel has no NFS. A slow test does the rest, on emulated machines."""
    declare(site, share="/shared")
    shown = (
        site.playbook("playbooks/provision.yml", "--check", "--diff", "--tags", "peer_network,share").succeeded().out
    )
    assert "+/shared 10.77.0.12(rw,sync,root_squash,no_subtree_check)" in shown
    assert "+What=10.77.0.11:/shared" in shown


def test_bare_nodes_a_change_of_settings_and_the_way_back(site):
    kim = {"keys": [site.key], "sudo": True, "docker": True}
    declare(site, {"allready_login": True}, scheduler="slurm", time_server="n1", users={"kim": kim})
    site.put("n1", "/etc/systemd/timesyncd.conf", "[Time]\nNTP=ntp.example.edu\n")
    shown = previews.provision(site)
    for line in ("+server ntp.example.edu iburst", "+ClusterName=lab", "tcp ackseq set", "+libmunge2 "):
        assert line in shown
    assert is_settled(site)

    site.on("n2", "echo 8192 > /proc/sys/net/core/somaxconn")
    members = {"kim": {"keys": [site.key]}, "lee": {"keys": [site.key]}}
    more = {"slurm_max_time": "2d", "slurm_gpus_per_user": 2, "public_ports": [8000], "firewall": "deny"}
    declare(site, {"allready_login": True}, scheduler="slurm", time_server="n2", users=members, **more)
    database = site.on("n1", "systemctl show -p InvocationID slurmdbd mariadb munge")
    previews.provision(site)
    assert site.on("n1", "systemctl show -p InvocationID slurmdbd mariadb munge") == database
    assert site.on("n2", "ls /etc/sysctl.d | grep allready || true") == ""
    assert is_settled(site)

    declare(site, users={"kim": {"removed": True}, "lee": {"keys": [site.key]}}, firewall="off", hosts=False)
    previews.provision(site)
    assert site.on("n1", "systemctl is-active slurmctld slurmdbd munge mariadb || true").split() == ["inactive"] * 4
    assert "server ntp.example.edu" in site.on("n1", "cat /etc/chrony/chrony.conf")
    assert is_settled(site)


@pytest.fixture
def beside_a_container(boot, cluster):
    """A node with a unit whose cgroup has a container's name, and how often its systemd has been reloaded."""
    with boot("reload", 1, "A100") as lab:
        control.ask(lab, "packages", *PACKAGES)
        site = Site(lab.inventory, lab).borrow_torch(cluster)
        site.on("n1", "systemd-run -q --unit docker-0123 sleep 9999; systemctl daemon-reload")
        reloads = site.on("n1", RELOADS)
        assert reloads != "0\n"
        yield site, reloads


def test_systemd_is_not_reloaded_under_gpu_containers(beside_a_container):
    site, before = beside_a_container
    site.allready("provision", "-e", "allready_time_server=true").succeeded()
    assert site.on("n1", "systemctl is-active chrony") == "active\n"
    assert site.on("n1", RELOADS) == before


@pytest.mark.slow
def test_nor_for_slurm_and_gpu_hours_outlast_slurm(beside_a_container):
    site, before = beside_a_container
    site.allready("provision", "-e", "allready_scheduler=slurm allready_time_server=true").succeeded()
    eventually(lambda: site.on("n1", "sinfo -h -o %T") == "idle\n")
    site.on("n1", "cd /; sudo -u admin srun --gres=gpu:1 sleep 3")

    def held(*options):
        return [row["held"] for row in site.allready("usage", *options).succeeded().json["users"]]

    eventually(lambda: site.on("n1", "sacct -anX -o State").split() == ["COMPLETED"] and not site.on("n1", "squeue -h"))
    under_slurm = held("-e", "allready_scheduler=slurm")
    site.allready("provision").succeeded()
    assert held() == under_slurm != []
    assert site.on("n1", RELOADS) == before
