"""Being told: Debian's Prometheus, Alertmanager and exporter, with a real mail server and a webhook.

The GPUs are stand-ins, and the full disk is a small file system in memory.
"""

import json
import os
import time
from pathlib import Path

import pytest
import yaml

from allready.lab import control
from tests.commands import eventually, files_with, run
from tests.driving import Site
from tests.e2e import previews
from tests.e2e.test_slurm import PACKAGES as SLURM

pytestmark = pytest.mark.lab
PACKAGES = ("prometheus", "prometheus-alertmanager", "prometheus-node-exporter", "openssl", "ca-certificates")
ADMIN, KIM = "admin@example.edu", "kim@example.edu"
SETTINGS = {
    "monitor": "n1",
    "alert_to": [ADMIN, "http://127.0.0.1:8025/hook?token=t0ken", "http://127.0.0.1:8025/slack"],
    "smtp": "smtp://lab:s3cret%2F%7B%7Bx%7D%7D@127.0.0.1:2525",
    "heartbeat": "http://127.0.0.1:8025/beat",
}
RELAY = """
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=relay -addext subjectAltName=IP:127.0.0.1 \\
    -keyout /root/relay.key -out /usr/local/share/ca-certificates/relay.crt
update-ca-certificates; touch /var/tmp/received
printf '[Service]\\nExecStart=/usr/bin/python3 /root/receiver.py\\n[Install]\\nWantedBy=multi-user.target' > /etc/systemd/system/receiver.service
systemctl enable --now receiver
"""
CARDS = "/usr/local/lib/lab-gpus/gpus.json"
LOSE_A_GPU = f"""cp {CARDS} /root; python3 -c "
import json; own = json.load(open('{CARDS}')); own['cards'].pop(); json.dump(own, open('{CARDS}', 'w'))"
"""


def declare(site, **settings):
    inventory = yaml.safe_load(site.lab.inventory.read_text())
    inventory["cluster"]["vars"].update({f"allready_{name}": value for name, value in settings.items()})
    site.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))


def with_a_relay(lab, directory, cluster, *more):
    site = Site(directory / "hosts.yml", lab, directory).borrow_torch(cluster)
    control.ask(lab, "packages", *PACKAGES, "python3-aiosmtpd", *more)
    site.on("n1", "DEBIAN_FRONTEND=noninteractive apt-get install -qq -y python3-aiosmtpd openssl ca-certificates")
    site.put("n1", "/root/receiver.py", Path(__file__).with_name("receiver.py").read_text())
    site.on("n1", RELAY)
    return site


@pytest.fixture(scope="module", params=["none", pytest.param("slurm", marks=pytest.mark.slow)])
def site(boot, cluster, tmp_path_factory, request):
    directory = tmp_path_factory.mktemp("monitor")
    with boot("monitor", 3, "2xA100", "2xA100", "none") as lab:
        site = with_a_relay(lab, directory, cluster, *SLURM)
        site.has_slurm = request.param == "slurm"
        declare(site, scheduler=request.param, **SETTINGS)
        site.printed = site.allready("provision", "-v").succeeded().text
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "kim").succeeded()
        site.allready("user add", "kim", "--key", directory / "kim.pub", "--email", KIM).succeeded()
        config = lab.ssh_config.read_text().replace(str(lab.access / "key"), str(directory / "kim"))
        (directory / "config").write_text(config)
        inventory = yaml.safe_load(lab.inventory.read_text().replace(str(lab.ssh_config), str(directory / "config")))
        inventory["cluster"]["vars"].update(ansible_user="kim", allready_monitor="n1", allready_scheduler=request.param)
        (directory / "kim.yml").write_text(yaml.safe_dump(inventory))
        (directory / "project").mkdir()
        site.kim = Site(directory / "kim.yml", directory=directory / "project")
        yield site


def received(site, to):
    return [own for own in map(json.loads, site.on("n1", "cat /var/tmp/received").splitlines()) if own["to"] == to]


def subjects(site, to):
    return sorted(own["subject"].removeprefix("[allready] ") for own in received(site, to))


def test_nothing_is_open_to_strangers_or_to_members(site):
    assert [site.from_outside("n1", port) for port in (610, 611, 612, 9090, 9093, 9094, 9100)] == [False] * 7
    assert site.on("n2", "journalctl -q -u prometheus-node-exporter | wc -l") == "0\n"
    assert site.try_on("n1", "sudo -u kim cat /etc/allready/monitor/alertmanager.yml").status != 0
    silences = "python3 -c 'import ssl, urllib.request as u; u.urlopen(\"https://127.0.0.1:612/api/v2/silences\", context=ssl._create_unverified_context())'"
    assert "certificate" in site.try_on("n1", f"sudo -u kim {silences}").err.lower()
    for secret in ("s3cret", "t0ken"):
        assert secret not in site.printed
        assert files_with(secret, os.environ["XDG_STATE_HOME"]) == ""
        readable = site.on(
            "n1", f"sudo -u kim grep -rlsF {secret} /etc /var/log /var/lib/allready* /run/allready* || true"
        )
        assert readable == ""
    assert site.allready("provision").succeeded().json["changed"] == {}


def test_faults_are_told_once_within_three_minutes_and_so_are_their_ends_and_a_jobs(site):
    options = ("--hosts", "n1", "--nproc-per-node", "1", "--no-check", "--detach", "--notify", "--per-node")
    job = site.kim.allready("launch", "--name", "long", *options, "sleep", "999").succeeded().json["job"]
    if site.has_slurm:
        asked = "--mail-type=END --mail-user=stranger@example.com -J '<b> \"{{x}}' -w n1 --gres=gpu:1"
        site.on("n1", f"cd /tmp; sudo -u kim sbatch {asked} --wrap 'sleep 70'")
    site.put("n1", "/run/lab-gpu-processes", "1 1 C 100 python\n")
    site.on("n2", "mkdir /scratch; mount -t tmpfs -o size=8M,mode=1777 none /scratch; df /scratch | grep -q 8192")
    assert site.allready("alerts").succeeded().json["alerts"] == []
    assert "administrator" in site.kim.allready("alerts", "--test").json["findings"][0]["evidence"]

    begun = ["disk-full on n2 (/scratch)", "gpu-missing on n2 (GPUs)", "node-down on n3"]
    with site.broken("dead-node n3"):
        site.on("n2", f"sudo -u kim fallocate -l 8000K /scratch/big; {LOSE_A_GPU}")
        eventually(lambda: len(received(site, ADMIN)) >= 3, 180)
        assert subjects(site, ADMIN) == begun
        told = "".join(own["text"] for own in received(site, ADMIN))
        assert "The largest users found there: kim (8.2 MB)" in told
        assert "it had 2, has 1" in told
        assert "Fix: Power-cycle it" in told
        assert sorted(site.kim.allready("alerts").errors) == [
            ("disk-full", ["n2"]),
            ("gpu-missing", ["n2"]),
            ("node-down", ["n3"]),
        ]
        status = site.allready("status").err
        assert "Fullest disk: /scratch on n2, at 98%" in status
        assert ": node-down on n3" in status
        site.on("n2", f"rm /scratch/big; cp /root/gpus.json {CARDS}")
    assert [own["state"] for own in site.kim.allready("jobs").json["jobs"]] == ["running"]
    site.kim.allready("stop", job).succeeded()
    eventually(lambda: len(received(site, ADMIN)) >= 6 and len(received(site, KIM)) >= 1 + site.has_slurm, 180)

    assert subjects(site, ADMIN) == [f"Ended: {subject}" for subject in begun] + begun
    hooked = [own["body"]["status"] for own in received(site, "/hook?token=t0ken")]
    assert hooked == ["firing"] * 3 + ["resolved"] * 3
    assert sorted(own["body"]["attachments"][0]["title"] for own in received(site, "/slack")) == subjects(site, ADMIN)
    assert subjects(site, KIM)[0] == f"Job {job} (long) was stopped"
    if site.has_slurm:
        assert 'Name=<b> "{{x}} Ended' in subjects(site, KIM)[1]
        (used,) = site.allready("usage").succeeded().json["users"]
        assert 30 <= 3600 * used["busy"] <= 110
    assert received(site, "stranger@example.com") == []
    assert received(site, "/beat") != []

    site.allready("report", "-o", "page.html").succeeded()
    page = (site.directory / "page.html").read_text()
    assert '<td>n2</td><td class="long">disk-full: /scratch</td>' in page
    assert 'aria-label="temperature of n3"' in page


def test_a_trial_takes_the_whole_way_and_a_dead_monitor_is_named(site):
    assert "accepted for 3 destinations" in site.allready("alerts", "--test").succeeded().err
    assert subjects(site, ADMIN).count("A trial message") == 1
    site.on("n1", "systemctl stop allready-prometheus")
    assert ("monitor-down", ["n1"]) in site.allready("check", "--network").findings
    assert site.allready("alerts").errors == [("monitor-down", ["n1"])]


def test_false_takes_it_away_and_notify_is_then_refused(site):
    inventory = yaml.safe_load(site.inventory.read_text())
    inventory["cluster"]["vars"]["allready_monitor"] = False
    site.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))
    site.allready("provision").succeeded()
    left = "find /etc/systemd /etc/allready /run /usr/bin | grep -E 'prometheus|alertmanager|exporter|allready.(metrics|monitor)' || pgrep -a prometheus || true"
    assert site.everywhere(left) == [""] * 3
    assert "Nobody could be told" in site.launch("--notify", "--per-node", "true").text


@pytest.mark.slow
def test_a_refusing_relay_a_hung_smi_the_preview_and_an_exporter_that_is_already_there(boot, cluster, tmp_path):
    with boot("theirs", 2, "A100") as lab:
        site = with_a_relay(lab, tmp_path, cluster)
        declare(site)
        site.allready("provision").succeeded()
        site.install("prometheus-node-exporter", nodes=["n2"])
        theirs = "systemctl show -p InvocationID prometheus-node-exporter; cat /etc/default/prometheus-node-exporter"
        before = site.on("n2", theirs)
        declare(site, monitor="n1", alert_to=[ADMIN], smtp="smtp://lab:wrong@127.0.0.1:2525")
        assert "lab:wrong" not in previews.provision(site)
        eventually(lambda: site.allready("alerts").status == 0, 60)
        assert "could not deliver it by email" in site.allready("alerts", "--test").json["findings"][0]["evidence"]

        site.on(
            "n2",
            "cp /usr/local/lib/lab-gpus/nvidia-smi /root; sed -i '1a import time; time.sleep(999)' /usr/local/lib/lab-gpus/nvidia-smi",
        )
        eventually(lambda: ("gpu-fault", ["n2"]) in site.allready("alerts").errors, 180)
        site.on("n2", "cp /root/nvidia-smi /usr/local/lib/lab-gpus")

        declare(site, monitor="external")
        assert ("monitor-down", ["n1"]) in site.allready("provision").succeeded().findings
        scrape = "python3 -c 'import urllib.request as u; print(u.urlopen(\"http://127.0.0.1:9100/metrics\").read().decode())'"
        assert 'allready_gpu_celsius{gpu="0",node="n2"} 35' in eventually(
            lambda: (own := site.on("n2", scrape)) and "gpu_celsius" in own and own
        )
        assert "alert: NodeDown" in site.on("n1", "cat /etc/allready/monitor/rules.yml")
        declare(site)
        previews.provision(site)
        assert site.on("n2", theirs) == before
        assert site.on("n2", "ls /var/lib/prometheus/node-exporter") == ""


@pytest.mark.slow
def test_a_sound_busy_lab_is_silent_for_half_an_hour_and_through_an_update(boot, cluster, tmp_path):
    from tests.e2e.test_upkeep import REPOSITORY

    with boot("silent", 3, "A100") as lab:
        site = with_a_relay(lab, tmp_path, cluster)
        declare(site, **SETTINGS)
        site.allready("provision").succeeded()
        (tmp_path / "project").mkdir()
        end = time.monotonic() + 1800
        while time.monotonic() < end:
            site.everywhere("echo 0 1 C 100 python > /run/lab-gpu-processes")
            work = "head -c 100M /dev/zero > out; sleep 120"
            site.allready(
                "launch", "--no-check", "--share-gpus", "--per-node", work, cwd=tmp_path / "project"
            ).succeeded()
        site.everywhere("rm /run/lab-gpu-processes")
        site.everywhere(REPOSITORY.format("thing", "touch /run/reboot-required"))
        assert site.allready("update", "--yes", "-e", "allready_device=cpu").succeeded().json["updated"] == [
            "n1",
            "n2",
            "n3",
        ]
        time.sleep(300)
        assert subjects(site, ADMIN) == []
        assert len(received(site, "/beat")) > 10
        site.try_on("n2", "systemctl reboot")
        eventually(lambda: subjects(site, ADMIN) == ["node-rebooted on n2"], 180)
