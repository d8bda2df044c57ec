"""With IPv6 privacy addresses a node calls from one that changes daily, and that no peer's firewall knows.

An address label that the node's stable address shares with its peers makes the kernel choose that one for them alone.
"""

from __future__ import annotations

from ...system import must, run
from .policy import Change, Policy

_LABEL = "2940"


def changes(policy: Policy) -> list[Change]:
    rows = map(str.split, run("ip", "addrlabel", "list").out.splitlines())
    present = {row[1] for row in rows if row[-2:] == ["label", _LABEL]}
    wanted = {f"{peer}/128" for peer in policy.peers_of(ipv6=True) if policy.stable_source}

    def apply() -> None:
        for verb, prefixes in (("add", wanted - present), ("del", present - wanted)):
            for prefix in prefixes:
                must("ip", "addrlabel", verb, "prefix", prefix, "label", _LABEL)

    return [Change("IPv6 address labels", sorted(present), sorted(wanted), apply)] if present != wanted else []
