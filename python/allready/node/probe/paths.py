"""Real TCP connections between nodes, all at once."""

from __future__ import annotations

import contextlib
import errno
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..system import read

# Several packets even at MTU 9000, so that some are of full size.
_BULK_BYTES = 48 * 1024
_TOKEN_BYTES = 32


def listen(address: str, port: int, token: str, answered: list[int]) -> socket.socket | None:
    """Answers probes in the background until it is closed, and adds each to `answered`. None if the port is taken."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        server = socket.create_server((address, port), family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return None
        raise

    def accept() -> None:
        while server.fileno() >= 0:
            with contextlib.suppress(OSError):
                threading.Thread(target=_answer, args=(server.accept()[0], token, answered), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return server


def probe_all(peers: dict[str, dict[str, Any]], token: str, seconds: float) -> dict[str, dict[str, Any]]:
    """`peers` gives each one's address, its listening ports by purpose, and its SSH port."""
    with ThreadPoolExecutor(256) as pool:
        started = {
            (name, purpose): pool.submit(probe, peer["address"], port, token, seconds, bulk=purpose == "high")
            for name, peer in peers.items()
            for purpose, port in peer["ports"].items()
        }
        found: dict[str, dict[str, Any]] = {name: {"ports": {}} for name in peers}
        for (name, purpose), call in started.items():
            result, offset = call.result()
            found[name]["ports"][purpose] = result
            if offset is not None:
                found[name]["clock_offset"] = offset
        # Only for a peer that took no connection: does anything at all get through?
        shut = [name for name in peers if not {"ok", "stalled"} & set(found[name]["ports"].values())]
        for name, works in zip(shut, pool.map(lambda name: _ssh_answers(peers[name]), shut)):
            found[name].update(ssh=works, on_wire=_on_wire(peers[name]["address"]))
    return found


def _answer(connection: socket.socket, token: str, answered: list[int]) -> None:
    with contextlib.suppress(OSError), connection:
        connection.settimeout(30)
        if _receive(connection, _TOKEN_BYTES) == token.encode():
            connection.sendall(token.encode() + struct.pack("!d", time.time()))
            if _receive(connection, _BULK_BYTES):
                connection.sendall(b"!")
            answered.append(connection.getsockname()[1])


def probe(address: str, port: int, token: str, seconds: float, bulk: bool) -> tuple[str, float | None]:
    """ok, stalled (only small packets pass), or how connecting failed; and how far the peer's clock is ahead."""
    offset = None
    try:
        with socket.create_connection((address, port), timeout=seconds) as connection:
            connection.sendall(token.encode())
            asked = time.time()
            reply = _receive(connection, _TOKEN_BYTES + 8)
            if reply[:_TOKEN_BYTES] != token.encode():
                return "answered by another program", None
            offset = struct.unpack("!d", reply[_TOKEN_BYTES:])[0] - (asked + time.time()) / 2
            if bulk:
                connection.sendall(bytes(_BULK_BYTES))
                if connection.recv(1) != b"!":
                    return "stalled", offset
    except OSError as error:
        return ("stalled" if offset is not None else (error.strerror or "timed out").lower()), offset
    return "ok", offset


def _receive(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count and (more := connection.recv(count - len(data))):
        data += more
    return data


def _ssh_answers(peer: dict[str, Any]) -> bool:
    try:
        socket.create_connection((peer["address"], peer["ssh_port"]), timeout=0.7).close()
    except OSError:
        return False
    return True


def _on_wire(address: str) -> bool | None:
    """Whether the peer answered ARP; None where it is behind a router, or the network is IPv6."""
    rows = [row for row in map(str.split, read("/proc/net/arp").splitlines()) if row[0] == address]
    return any(row[2] != "0x0" for row in rows) if rows else None
