"""Finds the active firewalls, and the changes that each needs."""

from __future__ import annotations

import os
from dataclasses import replace

from ..system import entries, exclusively, read, run
from . import firewalld, iptables, nftables, ufw
from .policy import Change, Policy


def bring_about(policy: Policy, dry: bool = False) -> list[Change]:
    with exclusively("firewall"):
        found = changes(policy)
        for change in [] if dry else found:
            change.apply()
    return found


def changes(policy: Policy) -> list[Change]:
    objects = nftables.ruleset()
    iptables_owned = "nf_tables" in run("iptables", "-V").out and run("iptables", "-w", "-S", "INPUT").status == 0
    chains = nftables.filtering_chains(objects or [], iptables_owned)
    front_ends = [front_end for front_end in (ufw, firewalld) if front_end.active()]
    found: list[Change] = [change for front_end in front_ends for change in front_end.changes(policy)]
    if not front_ends or objects is None:
        found += iptables.changes(policy, guard=objects is None)
    if objects is not None:
        # Where a firewall is active, the default is its decision: ours would overrule its openings.
        deny = policy.default_deny and not (front_ends or chains or iptables.filters())
        ports = sorted({*policy.ssh_ports, *ssh_ports()}) if deny else []
        found += nftables.changes(replace(policy, default_deny=deny, ssh_ports=ports), objects, chains)
    return found


def ssh_ports() -> list[int]:
    """Where sshd is configured to listen, and where this login came in."""
    settings = [line.split() for line in run("sshd", "-T", seconds=10).out.splitlines()]
    ports = {words[1].rpartition(":")[2] for words in settings if words[:1] in (["port"], ["listenaddress"])}
    pid = str(os.getpid())
    while pid in entries("/proc"):  # sudo drops the variable, but an ancestor still has it
        for variable in read(f"/proc/{pid}/environ").split("\0"):
            if variable.startswith("SSH_CONNECTION="):
                ports.add(variable.split()[-1])
        pid = (read(f"/proc/{pid}/stat").rpartition(")")[2].split() or ["", ""])[1]
    return sorted(int(port) for port in ports if port.isdigit()) or [22]
