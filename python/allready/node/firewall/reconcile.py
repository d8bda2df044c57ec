"""Finds the active firewalls, and the changes that each needs."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from types import ModuleType

from ..system import entries, exclusively, read, read_json, run, write_json
from . import firewalld, iptables, nftables, source_address, ufw
from .policy import Change, Policy

IN_EFFECT = "/run/allready-firewall.json"


def bring_about(policy: Policy, dry: bool = False) -> list[Change]:
    with exclusively("firewall"):
        found = changes(policy)
        for change in [] if dry else found:
            change.apply()
    return found


def changes(policy: Policy) -> list[Change]:
    objects = nftables.ruleset()
    chains = _filtering_chains(objects)
    front_ends = [front_end for front_end in (ufw, firewalld) if front_end.active()]
    found: list[Change] = [change for front_end in front_ends for change in front_end.changes(policy)]
    if not front_ends or objects is None:
        found += iptables.changes(policy, guard=objects is None)
    # Where another firewall denies by default, ours would overrule its openings.
    denier = _denier(objects, chains, front_ends) if policy.peers else None
    if objects is not None:
        deny = policy.default_deny and not denier
        ports = sorted({*policy.ssh_ports, *ssh_ports()}) if deny else []
        found += nftables.changes(replace(policy, default_deny=deny, ssh_ports=ports), objects, chains)
        denier = "allready" if deny else denier
    found += source_address.changes(policy)
    return found + _record({"format": 1, "denier": denier} if policy.peers else {})


def other_denier() -> str | None:
    """The firewall, other than ours, that refuses whatever it has not been told to pass."""
    objects = nftables.ruleset()
    return _denier(objects, _filtering_chains(objects), [end for end in (ufw, firewalld) if end.active()])


def _filtering_chains(objects: list[nftables.Object] | None) -> list[nftables.Object]:
    iptables_owned = "nf_tables" in run("iptables", "-V").out and run("iptables", "-w", "-S", "INPUT").status == 0
    return nftables.filtering_chains(objects or [], iptables_owned)


def _denier(objects: list[nftables.Object] | None, chains: list[nftables.Object], ends: list[ModuleType]) -> str | None:
    if firewalld in ends and firewalld.denies():
        return "firewalld"
    if iptables.denies():
        return "ufw" if ufw in ends else "iptables"
    return "nftables" if nftables.denies(objects or [], chains) else None


def _record(wanted: dict[str, object]) -> list[Change]:
    """Only root can read the rules, so this tells `check` what is in effect. It ends with them, at a reboot."""
    if read_json(IN_EFFECT) == wanted:
        return []
    apply = partial(write_json, IN_EFFECT, wanted, 0o644) if wanted else partial(os.unlink, IN_EFFECT)
    return [Change("default deny", [], [f"by {wanted.get('denier') or 'nobody'}"], apply)]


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
