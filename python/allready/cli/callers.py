"""Who has called a port of this machine's loopback, which all its users share."""

import os
import socket
import subprocess
import sys
from pathlib import Path


def is_ours(connection: socket.socket) -> bool:
    """Root counts too: it could get in anyway, and relays a browser's calls under WSL."""
    try:
        ours, (address, theirs) = connection.getsockname()[1], connection.getpeername()
    except OSError:  # it has hung up already
        return False
    if address != "127.0.0.1":  # from another address of the loopback, a stranger could use the port of a call of ours
        return False
    if sys.platform == "linux":
        return _owner(theirs, ours) in (0, os.getuid())
    # To anyone but root, lsof shows only their own processes.
    listed = subprocess.run(["lsof", "-nP", "-Fn", "-a", f"-u{os.getuid()}", f"-iTCP:{theirs}"], capture_output=True)
    return f"127.0.0.1:{theirs}->127.0.0.1:{ours}\n".encode() in listed.stdout


def _owner(source: int, target: int) -> int | None:
    """Of the socket between these ports. The kernel prints an address in words of four bytes, in its own order."""
    loopback = f"{int.from_bytes(socket.inet_aton('127.0.0.1'), sys.byteorder):08X}"
    # Java calls an IPv4 address through an IPv6 socket.
    for table in Path("/proc/net").glob("tcp*"):
        for _, local, remote, *_more, uid, _, inode in (row.split()[:10] for row in table.read_text().splitlines()[1:]):
            # One that has been closed already has no inode, and shows as root's.
            if (
                local.endswith(f"{loopback}:{source:04X}")
                and remote.endswith(f"{loopback}:{target:04X}")
                and inode != "0"
            ):
                return int(uid)
    return None
