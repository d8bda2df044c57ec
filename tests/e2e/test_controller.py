"""Our Slurm's controller moves, dies and comes back."""

import contextlib

import pytest

from allready.lab import control
from tests.commands import eventually
from tests.driving import WITHOUT_TORCH, Site
from tests.e2e.test_slurm import PACKAGES, typed

pytestmark = pytest.mark.lab
COPY = "/var/lib/slurm/allready-copy.tar.gz"
UNTIL = "sbatch --parsable -o /dev/null -w {} --exclusive --wrap 'until [ -e /tmp/{} ]; do sleep .3; done'"


@contextlib.contextmanager
def with_slurm(boot, name):
    with boot(name, 3) as lab:
        site = Site(lab.inventory, lab).without_torch()
        control.ask(lab, "packages", *PACKAGES)
        settings = f"    allready_scheduler: slurm\n    {WITHOUT_TORCH[1].replace('=', ': ')}\n"
        lab.inventory.write_text(lab.inventory.read_text() + settings)
        site.allready("provision").succeeded()
        yield site


@pytest.fixture(scope="module")
def site(boot):
    with with_slurm(boot, "head") as site:
        yield site


def submit(site, node, until):
    return typed(site, "admin", UNTIL.format(node, until), "n3").succeeded().out.strip()


def history(site):
    return dict(line.split("|") for line in site.on("n3", "sacct -anPX -o JobID,State").splitlines())


def fair_share_usage(site):
    return int(site.on("n3", "sshare -nP -a -u admin -o User,RawUsage | sed -n 's/admin|//p'"))


def controllers(site, nodes=("n1", "n2", "n3")):
    return [node for node in nodes if site.try_on(node, "pgrep -x slurmctld").status == 0]


def test_a_second_node_keeps_a_copy_for_root_alone(site):
    assert site.on("n2", f"stat -c '%U %a' {COPY}") == "root 600\n"
    assert "slurmctld/assoc_mgr_state" in site.on("n2", f"tar -tf {COPY}").split()  # or no heir could start
    site.on("n2", f"rm {COPY}; systemctl is-active allready-slurm-copy.timer; systemctl start allready-slurm-copy")
    assert {"database.sql", "slurmctld/clustername"} <= set(site.on("n2", f"tar -tf {COPY}").split())
    ask = 'exec 3<>/dev/tcp/n1/6816; echo \'{"proof": "", "challenge": ""}\' >&3; wc -l <&3'
    assert typed(site, "admin", ask, "n3").out == "1\n"
    assert not site.from_outside("n1", 6816)


def replace_the_controller(site, dead, heir):
    """Its heir takes over from the copy, and it stays down when it comes back."""
    running, waiting = (submit(site, "n3", "replaced") for _ in range(2))
    eventually(lambda: history(site).get(running) == "RUNNING")
    eventually(lambda: site.try_on(dead, "grep -qa until /var/lib/slurm/slurmctld/job_state").status == 0)
    site.allready("provision").succeeded()
    before = {job: state for job, state in history(site).items() if job != waiting}
    usage = fair_share_usage(site)
    with site.broken(f"dead-node {dead}"):
        assert site.allready("node remove", dead).errors == [("in-use", [dead])]
        removed = site.allready("node remove", dead, "--yes").succeeded()
        assert ("slurm-down", [heir]) in removed.findings
    assert history(site) == before
    assert fair_share_usage(site) >= usage * 0.9 > 0
    assert site.on("n3", f"squeue -h -j {waiting} -o %r") == "JobHeldUser\n"
    site.on("n3", f"touch /tmp/replaced; scontrol release {waiting}")
    assert eventually(lambda: set(history(site).values()) == {"COMPLETED"}, 120)
    assert int(submit(site, "n3", "replaced")) > 100_000
    eventually(lambda: "allready:" in site.on(dead, "journalctl -b -u slurmctld"))


def test_a_dead_controller_is_replaced_from_the_copy_and_stays_down_when_it_comes_back(site):
    typed(site, "admin", "srun -w n3 sleep 3", "n3").succeeded()
    site.on("n1", "systemctl restart slurmctld")  # It saves the fair shares now, and not in five minutes.
    replace_the_controller(site, "n1", "n2")
    assert controllers(site) == ["n2"]


@pytest.mark.slow
def test_a_live_controller_moves_and_ends_no_job_then_dies_and_returns_as_a_plain_node(boot):
    with with_slurm(boot, "moving") as site:
        running, waiting = (submit(site, "n3", "moved") for _ in range(2))
        eventually(lambda: history(site).get(running) == "RUNNING")
        site.allready("provision", "-e", "allready_slurm_controller=n2").succeeded()
        assert controllers(site) == ["n2"]
        assert site.on("n3", "squeue -h --sort=i -o %T").split() == ["RUNNING", "PENDING"]
        site.on("n3", "touch /tmp/moved")
        assert eventually(lambda: history(site) == {running: "COMPLETED", waiting: "COMPLETED"}, 120)
        assert site.allready("provision", "-e", "allready_slurm_controller=n2").succeeded().json["changed"] == {}

        replace_the_controller(site, "n2", "n1")
        site.allready("node add", "n2").succeeded()
        assert typed(site, "admin", "srun -w n2 hostname", "n2").out == "n2\n"
        assert controllers(site) == ["n1"]
