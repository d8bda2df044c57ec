"""Many TCP connections over one stream of lines, which ssh and srun can carry. Both ends run this.

A line is a connection's number, and its next bytes in base64. With no bytes, that side has finished sending.
"""

from __future__ import annotations

import base64
import contextlib
import itertools
import socket
import threading
from collections.abc import Callable
from typing import IO

_MARK = b"allready-tunnel"
_OPEN = b"+"


class Tunnel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._connections: dict[bytes, socket.socket] = {}
        self._turn = threading.Lock()

    def accept(self, listener: socket.socket, admits: Callable[[socket.socket], bool]) -> None:
        with contextlib.suppress(OSError):
            for number in (b"%d" % count for count in itertools.count()):
                if not admits(connection := listener.accept()[0]):
                    connection.close()
                    continue
                self._connections[number] = connection
                self._send(number, _OPEN)
                threading.Thread(target=self._pump, args=(number, connection), daemon=True).start()

    def run(self, targets: list[tuple[str, int]]) -> None:
        """Until the stream ends. A new connection goes to the first of `targets` that takes it."""
        for line in self._incoming:
            if not line.startswith(_MARK):  # a login script may print too
                continue
            _, number, data = line.rstrip(b"\r\n").split(b" ")
            if data == _OPEN:
                self._connect(number, targets)
            elif connection := self._connections.get(number):
                with contextlib.suppress(OSError):
                    if data:
                        connection.sendall(base64.b64decode(data))
                    else:
                        self._connections.pop(number).shutdown(socket.SHUT_WR)

    def _connect(self, number: bytes, targets: list[tuple[str, int]]) -> None:
        for target in targets:
            with contextlib.suppress(OSError):
                self._connections[number] = connection = socket.create_connection(target)
                threading.Thread(target=self._pump, args=(number, connection), daemon=True).start()
                return
        self._send(number, b"")

    def _pump(self, number: bytes, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := connection.recv(1 << 15):
                self._send(number, base64.b64encode(data))
        with contextlib.suppress(OSError, ValueError):
            self._send(number, b"")

    def _send(self, number: bytes, data: bytes) -> None:
        with self._turn:
            self._outgoing.write(b"%b %b %b\n" % (_MARK, number, data))
            self._outgoing.flush()
