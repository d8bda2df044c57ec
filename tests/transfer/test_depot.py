"""Depots in temporary directories, with real relays on loopback."""

import hashlib
import io
import json
import os
import socket
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allready.files.shipment import Batches, Blob, Shipment, remaining, routes
from allready.node.run.depot import blobs, relay, stock, trees
from allready.node.run.depot.blobs import Piece
from allready.node.run.depot.stock import Peering, Stock
from allready.node.system import NodeError


def digest(data):
    return hashlib.sha256(data).hexdigest()


def put(root, data, start=0, end=None):
    part = data[start:end]
    blobs.take(root, Piece(digest(data), len(data), start, len(part)), io.BytesIO(part))


@pytest.fixture
def depot(tmp_path, monkeypatch):
    relays = []

    def survey(name, *wanted, limit=10**9, serving=False):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / name))
        peering = Peering("127.0.0.1", ["127.0.0.1"], "secret", {}) if serving else None
        found = stock.survey("home", {digest(data): len(data) for data in wanted}, limit, peering)
        relays.extend(filter(None, [found.relay]))
        return found

    yield survey
    for own in relays:
        relay.close(own.session)


def tree_of(root, **files):
    rows = [[f"data/{name}", digest(data), len(data)] for name, data in files.items()]
    for data in (*files.values(), listing := json.dumps(rows).encode()):
        put(root, data)
    return trees.shared(trees.Cargo(root), digest(listing), sealed=True)


def test_a_cut_transfer_goes_on_from_there_and_wrong_bytes_are_not_kept(depot):
    data = os.urandom(3_000_000)
    root = depot("a").root
    with pytest.raises(NodeError, match="stopped"):
        blobs.take(root, Piece(digest(data), len(data), 0, len(data)), io.BytesIO(data[:1_200_000]))
    assert remaining(depot("a", data).missing) == 1_800_000
    with pytest.raises(NodeError, match="other bytes"):
        blobs.take(root, Piece(digest(data), len(data), 1_200_000, 1_800_000), io.BytesIO(bytes(1_800_000)))
    assert remaining(depot("a", data).missing) == len(data)
    put(root, data)
    assert depot("a", data).missing == []


def test_a_peer_gets_a_file_while_it_is_still_arriving(depot):
    files = [os.urandom(200_000), b"", b"small"]
    first, second = depot("a", *files, serving=True), depot("b", *files)
    put(first.root, files[0], 0, 1000)
    threading.Timer(0.3, lambda: [put(first.root, files[0], 1000), put(first.root, files[2])]).start()
    assert relay.pull(second.root, first.relay, second.missing, "", 60) == []
    assert depot("b", *files).missing == []


def test_a_relay_wants_the_token_and_says_when_nothing_more_will_come(depot):
    first, second = depot("a", b"never", serving=True), depot("b", b"never")
    with socket.create_connection(("127.0.0.1", first.relay.port)) as line:
        line.sendall(b"guess\n")
        assert line.recv(1) == b""
    relay.expect_no_more(first.relay.session)
    with pytest.raises(NodeError, match="stopped"):
        relay.pull(second.root, first.relay, second.missing, "", 60)


def test_what_a_job_has_changed_is_sent_again_and_what_it_only_touched_is_not(depot):
    root = depot("a").root
    tree = tree_of(root, x=b"one", y=b"two")
    os.utime(f"{tree}/data/x")
    os.chmod(f"{tree}/data/y", 0o644)
    with open(f"{tree}/data/y", "wb") as file:
        file.write(b"owt")
    assert [piece.digest for piece in depot("a", b"one", b"two").missing] == [digest(b"two")]
    with open(tree_of(root, x=b"one", y=b"two") + "/data/y", "rb") as file:
        assert file.read() == b"two"


def test_a_full_cache_drops_the_oldest_but_never_a_jobs(depot, tmp_path, monkeypatch):
    root = depot("a").root
    used, old, newer = (tree_of(root, x=bytes([n]) * 10_000) for n in range(3))
    for age, tree in enumerate((newer, old, used)):
        os.utime(tree, (0, time.time() - 100 - age))
    (job := tmp_path / "a/allready/jobs/j/n").mkdir(parents=True)
    (job / ".trees").write_text(used)
    depot("a", b"new" * 3000, limit=0)
    assert list(map(os.path.isdir, (used, old, newer))) == [True] * 3  # each may be a launch that is under way
    monkeypatch.setattr(stock, "_FRESH_SECONDS", -1)
    depot("a", b"new" * 3000, limit=32_000)
    assert list(map(os.path.isdir, (used, old, newer))) == [True, False, True]
    with pytest.raises(NodeError, match="No space left"):
        stock.survey("home", {"0" * 64: 10**18}, 10**19, None)
    assert os.path.isdir(newer)


@given(st.lists(st.tuples(st.sets(st.sampled_from("wxyz")), st.integers(0, 3)), min_size=1, max_size=8))
def test_each_blob_leaves_the_controller_once_and_nobody_waits_for_a_later_node(nodes):
    """Nodes with the same number share a home, and so lack the same."""
    lacking = {home: missing for missing, home in nodes}
    stocks = {
        f"n{n}": Stock("", str(home), [Piece(name, 1) for name in sorted(lacking[home])], relay.Relay("", 0, "", ""))
        for n, (_, home) in enumerate(nodes)
    }
    shipment = Shipment("", "home", dict.fromkeys("wxyz", Blob(1, "")), {node: list("wxyz") for node in stocks})
    has = {(str(home), name) for home, missing in lacking.items() for name in set("wxyz") - missing}
    for node, legs in routes(shipment, stocks).items():
        for source, name in ((leg.source, piece.digest) for leg in legs for piece in leg.pieces):
            assert (stocks[node].identity, name) not in has
            assert (stocks[source].identity, name) in has if source else name not in {own for _, own in has}
            has.add((stocks[node].identity, name))
    assert len(has) == 4 * len(lacking)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40))), st.integers(1, 30))
def test_batches_hold_every_byte_once_and_finish_every_blob(ends, limit):
    pieces = [Piece(str(n), max(own), min(own)) for n, own in enumerate(ends)]
    batches = list(Batches(pieces, limit))
    assert all(sum(piece.length for piece in batch) <= limit for batch in batches)
    cut = [piece for batch in batches for piece in batch]
    assert [(p.digest, n) for p in cut for n in range(p.offset, p.offset + p.length)] == [
        (p.digest, n) for p in pieces for n in range(p.offset, p.size)
    ]
    assert [p.digest for p in cut if p.offset + p.length == p.size] == [p.digest for p in pieces]
