"""What the site's DNS says of a name, as opposed to what this machine makes up for it."""

from __future__ import annotations

import re

from ..system import TIMED_OUT, read, run


def addresses(name: str) -> list[str] | None:
    """None where it did not answer in time."""
    # A resolver on loopback, such as Ubuntu's, also answers from /etc/hosts, and so from our own block.
    on_loopback = re.search(r"^nameserver\s+(127\.|::1\b)", read("/etc/resolv.conf"), re.MULTILINE)
    ask = ["resolvectl", "query", "--protocol=dns", "--synthesize=no"] if on_loopback else ["getent", "-sdns", "ahosts"]
    done = run(*ask, "--", name, seconds=1.5)
    if done.status == TIMED_OUT:
        return None
    if on_loopback and not re.search(r"Data from:.*(network|cache)", done.out):
        return []
    return sorted(set(re.findall(r"^(?:\S+: | *)([0-9a-f]*[.:][0-9a-f.:]+)(?:\s|$)", done.out, re.MULTILINE)))
