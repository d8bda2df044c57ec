"""`update --driver`, with stand-in packages. A stand-in GPU computes nothing, so the check and the jobs use the CPU."""

import pytest

from allready.lab import control
from tests.driving import Site
from tests.e2e import stand_ins
from tests.e2e.stand_ins import KERNEL, deb, debs
from tests.provision.listings import NVIDIA_FOR_UBUNTU

pytestmark = pytest.mark.lab
WHERE = "/srv/ubuntu2404/x86_64"
OLD, NEW, DUD = "595.58.03", "595.91.07", "620.70.06"
SETTINGS = """\
    allready_driver_source: configured
    allready_variant: cpu
    allready_device: "{{ 'auto' if __allready_purpose | default('') == 'provision' else 'cpu' }}"
"""
STATE = "cat /run/driver-loaded /proc/sys/kernel/random/boot_id"


@pytest.fixture(scope="module")
def site(boot, cluster, tmp_path_factory):
    """The old driver is installed and in no repository, as a distribution's archive leaves it."""
    with boot("move", 2) as lab:
        site = Site(tmp_path_factory.mktemp("move") / "hosts.yml", lab).borrow_torch(cluster)
        site.install("apt-utils")
        control.ask(lab, "packages", "dpkg-repack", "dpkg-dev")
        script = f"mkdir -p /lib/modules/{KERNEL}\n" + deb(WHERE, "dkms", "9", "dkms")
        script += deb(WHERE, f"linux-headers-{KERNEL}", "1") + debs("/srv/old", NVIDIA_FOR_UBUNTU[:3], f"{OLD}-1")
        script += debs(WHERE, NVIDIA_FOR_UBUNTU[:3], f"{NEW}-1") + debs(WHERE, NVIDIA_FOR_UBUNTU[:3], f"{DUD}-1", False)
        script += f"dpkg -i /srv/old/*; cd {WHERE}; apt-ftparchive packages . > Packages\n"
        script += f"echo 'deb [trusted=yes] file:{WHERE} ./' > /etc/apt/sources.list.d/driver.list"
        for node in ("n1", "n2"):
            stand_ins.pose_as(site, node, "ubuntu", "24.04")
            site.on(node, script)
            stand_ins.present_gpu(site, node)
        site.inventory.write_text(lab.inventory.read_text() + SETTINGS)
        assert ("driver-insecure", ["n1", "n2"]) in site.allready("provision").succeeded().findings
        yield site


def test_a_driver_that_fails_is_taken_back_and_no_other_node_is_touched(site):
    untouched = site.on("n2", STATE)
    failed = site.allready("update", "--driver", "620", "--yes")
    assert failed.errors == [("driver-missing", ["n1"])], failed.err
    assert failed.json["updated"] == [], failed.err
    assert f"works with {OLD} again" in failed.err
    assert site.on("n1", STATE).split()[0] == OLD
    assert site.on("n2", STATE) == untouched
    assert [node["drained"] for node in site.allready("status").json["nodes"]] == [None, None]


@pytest.mark.slow
def test_a_branch_mends_the_hole_on_each_node_in_turn(site):
    assert site.allready("update", "--driver", "595", "--yes").succeeded().json["updated"] == ["n1", "n2"]
    assert [state.split()[0] for state in site.everywhere(STATE)] == [NEW, NEW]
    assert site.allready("update", "--driver", "595").succeeded().json["nodes"] == []
    assert site.allready("provision").succeeded().json["changed"] == {}
