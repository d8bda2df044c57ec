import contextlib
import re

import pytest

from allready.lab import control
from tests.commands import run
from tests.driving import WITHOUT_TORCH

pytestmark = pytest.mark.lab
MANAGED = "cat /etc/hosts /etc/allready/* /etc/security/limits.d/*; ufw status | sort; nft -s list table inet allready"
EVERYTHING = "cat /etc/hosts; ufw status; nft list tables; find /etc /opt /var/lib/systemd -newer /etc/hostname -type f"


def test_a_second_provision_changes_nothing(cluster):
    assert cluster.allready("provision").succeeded().json["changed"] == {}
    result = run("make", "provision", f"INVENTORY={cluster.inventory}").succeeded()
    assert "Nothing to change" in result.out


@pytest.mark.slow
def test_two_playbooks_in_one_run_share_nothing_stale(cluster):
    ran = cluster.playbook("playbooks/provision.yml", "launch.yml", "-e", "nodes=2 max_bytes=4K").succeeded()
    assert "2 ranks on n1, n2, over TCP" in ran.out


def test_nodes_resolve_each_other_and_hold_one_environment(cluster):
    assert cluster.on("n1", "getent hosts n1; getent hosts n2.lab.test; hostname -f").split()[::3] == [
        "10.77.0.11",
        "10.77.0.12",
        "n1.lab.test",
    ]
    assert len(set(cluster.everywhere("ls /opt/allready/env/lib/python3.11/site-packages"))) == 1
    cluster.on("n1", "ls /opt/allready/env/lib/python3.11/site-packages/torch/_inductor/__pycache__/compile_fx.*")
    assert cluster.on("n1", "find /opt/allready /etc/allready ! -type l \\( -perm /022 -o ! -user root \\)") == ""


@pytest.mark.slow
def test_hand_edits_are_repaired(cluster):
    before = cluster.everywhere(MANAGED)
    cluster.on(
        "n1", "sed -i 's/10.77.0.12/10.77.0.99/; s/^#allready-disabled# //' /etc/hosts; rm /etc/security/limits.d/*"
    )
    cluster.on("n2", "ufw --force delete 2; nft flush chain inet allready input; rm /var/lib/systemd/linger/admin")
    cluster.on("n3", "iptables -D ufw-user-input 3; sed -i 's/10.77.0.11/10.77.0.98/' /etc/allready/*.json")
    # sed makes a new file. The old one is a hard link that the other nodes have too.
    cluster.on("n4", "sed -i '$a raise SystemExit(1)' /opt/allready/env/lib/python3.11/site-packages/torch/version.py")
    result = cluster.allready("provision").succeeded()
    assert set(result.json["changed"]) == {"n1", "n2", "n3", "n4"}
    assert cluster.everywhere(MANAGED) == before
    assert "10.77.0.12" in cluster.on("n3", "iptables -S ufw-user-input")
    cluster.on("n2", "test -e /var/lib/systemd/linger/admin")
    cluster.on("n4", "/opt/allready/env/bin/python -c 'import torch'")


@pytest.mark.slow
def test_a_plan_for_one_more_package_shows_that_one(cluster):
    printed = cluster.allready("plan", "-e", "allready_packages=tqdm").succeeded().err
    changed = {line.split("==")[0].strip() for line in printed.splitlines() if re.match(r" +[-+]\w", line)}
    assert changed == {"+tqdm"}


def test_a_package_that_does_not_exist_changes_nothing(cluster):
    result = cluster.allready("provision", "-e", "allready_packages=tqdm==0.0.0.1")
    assert result.status == 2
    assert result.json["changed"] == {}
    assert "tqdm" in result.json["findings"][0]["evidence"]


@pytest.mark.slow
def test_a_plan_shows_diffs_on_fresh_nodes_and_changes_nothing(stock):
    before = stock.everywhere(EVERYTHING)
    result = stock.allready("plan", "-e", "allready_packages=tqdm").succeeded()
    for line in ("-127.0.1.1", "+10.77.0.12", "+allow proto tcp from 10.77.0.13", "+torch==2.13.0", "+tqdm=="):
        assert line in result.err
    assert stock.everywhere(EVERYTHING) == before


def test_a_limit_or_a_dead_node_never_shrinks_the_peer_list(stock):
    stock.without_torch().allready("provision", "--limit", "n1", *WITHOUT_TORCH).succeeded()
    assert ["10.77.0.13" in text for text in stock.everywhere("cat /etc/hosts")] == [True, False, False]
    with contextlib.suppress(AssertionError):  # the connection may drop first
        stock.on("n3", "systemctl poweroff --force")
    result = stock.allready("provision", *WITHOUT_TORCH)
    assert result.status == 1
    assert result.errors == [("ssh-access", ["n3"])]
    assert "down or cut off" in result.json["findings"][0]["evidence"]
    assert stock.on("n2", "cat /etc/hosts; ufw status").count("10.77.0.13") == 2
    assert stock.allready("bench", *WITHOUT_TORCH).errors == [("ssh-access", ["n3"])]


@pytest.mark.slow
def test_a_failed_task_shows_node_task_and_reason(stock):
    stock.without_torch().on("n2", "touch /etc/allready")
    stock.on("n3", "echo 'admin ALL=(ALL) ALL' > /etc/sudoers.d/admin")
    result = stock.allready("provision", *WITHOUT_TORCH)
    assert result.errors == [("task-failed", ["n2"]), ("ssh-access", ["n3"])]
    failed, refused = result.json["findings"]
    assert failed["evidence"] == "Make /etc/allready: /etc/allready already exists as a file"
    assert "The full log is /" in failed["fix"]
    assert "sudo wants a password" in refused["evidence"]
    stock.on("n1", "test -e /etc/allready/cluster.json")


def test_an_unknown_host_key_is_never_accepted(stock):
    known = stock.lab.access / "known_hosts"
    known.write_text("".join(line for line in known.read_text().splitlines(True) if not line.startswith("n2")))
    stock.lab.ssh_config.write_text(stock.lab.ssh_config.read_text().replace("Checking yes", "Checking ask"))
    result = stock.allready("bench")
    assert result.errors == [("ssh-access", ["n2"])]
    assert "host key is not known" in result.json["findings"][0]["evidence"]


@pytest.mark.slow
def test_a_node_with_only_python_and_sudo(stock):
    control.ask(stock.lab, "packages", "nftables")
    stock.without_torch().everywhere("ufw --force disable; nft flush ruleset; dpkg -P ufw iptables nftables iproute2")
    stock.on("n2", "rm /etc/apt/sources.list.d/lab.list")
    result = stock.allready("provision", *WITHOUT_TORCH).succeeded()
    assert result.findings == [("port-exposed", ["n2"])]
    assert "29400-29599" in stock.on("n1", "nft list ruleset")


@pytest.mark.slow
def test_damaged_or_writable_node_code_is_not_run_and_is_repaired(cluster):
    path = "/run/user/$(id -u admin)/allready-code/*.pyz"
    look = f"stat -c '%a %U' {path}; python3 -m zipfile -t {path}"
    cluster.allready("status").succeeded()
    before = cluster.everywhere(look)
    cluster.on("n1", f"truncate -s 300K {path}")
    cluster.on("n2", f"chmod 666 {path}")
    assert cluster.allready("check", "--network").findings == []
    assert cluster.everywhere(look) == before
