"""The two programs' answers, written out: the lab has no DNS."""

import pytest

from allready.node.facts import dns
from allready.node.system import TIMED_OUT, Done

RESOLVED = "gpu1: 192.0.2.1      -- link: eno1\n      2001:db8::1    -- link: eno1\n\n-- Data from: {}\n"


@pytest.mark.parametrize(
    ("server", "status", "printed", "found"),
    [
        ("192.0.2.53", 0, "192.0.2.1       STREAM gpu1.lab.edu\n192.0.2.1       DGRAM\n", ["192.0.2.1"]),
        ("192.0.2.53", TIMED_OUT, "", None),
        ("127.0.0.53", 0, RESOLVED.format("network"), ["192.0.2.1", "2001:db8::1"]),
        ("127.0.0.53", 0, RESOLVED.format("synthetic"), []),
        ("127.0.1.1", 127, "", []),
    ],
)
def test_a_local_resolvers_own_inventions_do_not_count(monkeypatch, server, status, printed, found):
    monkeypatch.setattr(dns, "read", lambda _: f"nameserver {server}")
    monkeypatch.setattr(dns, "run", lambda *_, seconds: Done(status, printed, ""))
    assert dns.addresses("gpu1") == found
