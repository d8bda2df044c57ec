"""The copy of the controller's database and queue, and its way to another node.

Root cannot log in from node to node, so systemd answers on a port of each. It first says which controller the node
follows. Then both ends prove with munge's key that they are root on a node of this cluster.
"""

from __future__ import annotations

import hashlib
import hmac
import io
import json
import os
import re
import secrets
import socket
import sys
import tarfile
import tempfile
import time
from dataclasses import asdict
from typing import Any

from ...system import NodeError, must, read, run, tolerating
from . import daemons, installed
from .installed import Copy, Record

PORT = 6816
STATE = "/var/lib/slurm/slurmctld"
_ACCOUNTS = f"{STATE}/assoc_mgr_state"
_BLOCK = 1 << 20
_SECONDS = 3600


def serve() -> None:
    """Answers one caller. Only the controller has a copy to send."""
    record = installed.recorded() or Record()
    with socket.socket(fileno=os.dup(0)) as caller, caller.makefile("rwb") as stream:
        caller.settimeout(10)
        challenge = secrets.token_hex(16)
        _say(stream, controller=record.controller, generation=record.generation, challenge=challenge)
        asked = _hear(stream)
        if not hmac.compare_digest(str(asked.get("proof")).encode(), _mac("asks", challenge).hexdigest().encode()):
            return
        caller.settimeout(_SECONDS)
        try:
            if record.controller != installed.own_name():
                raise NodeError("it is not Slurm's controller")
            with tempfile.TemporaryDirectory(dir=os.path.dirname(STATE), prefix="copying-") as work:
                _send(stream, _pack(work, record), asked["challenge"])
        except (NodeError, OSError) as error:
            _say(stream, failure=str(error))


def fetch(address: str) -> None:
    """Replaces the copy here, once the new one is whole and proven."""
    try:
        with socket.create_connection((address, PORT), 20) as other, other.makefile("rwb") as stream:
            challenge = secrets.token_hex(16)
            _say(stream, proof=_mac("asks", str(_hear(stream).get("challenge"))).hexdigest(), challenge=challenge)
            other.settimeout(_SECONDS)
            _receive(stream, challenge)
    except (NodeError, OSError) as error:
        raise NodeError(f"Slurm's database and queue could not be copied from {address}, TCP {PORT}: {error}") from None


def renew() -> None:
    """For the timer."""
    try:
        fetch(installed.controller_address(read(installed.CONF)))
    except NodeError as error:
        sys.exit(str(error))


def greeting(address: str, seconds: float) -> dict[str, Any]:
    with socket.create_connection((address, PORT), seconds) as other, other.makefile("rwb") as stream:
        return _hear(stream)


def _pack(work: str, record: Record) -> str:
    """While the controller moves, its daemons are stopped, and do not tell of the jobs."""
    is_up = not run("systemctl", "is-active", "--quiet", "slurmctld").status
    if is_up and not os.path.exists(_ACCOUNTS):
        _have_the_accounts_saved()
    running = must("squeue", "-ha", "--states=R,S,ST,CF,CG", "--format=%A").split() if is_up else []
    numbers = re.findall(r"NEXT_JOB_ID\s*=\s*(\d+)", must("scontrol", "show", "config")) if is_up else []
    about = json.dumps(asdict(Copy(time.time(), record.generation, running, int("".join(numbers) or 0)))).encode()
    must("mariadb-dump", "--single-transaction", f"--result-file={work}/sql", "allready_slurm", seconds=_SECONDS)
    with tarfile.open(f"{work}/copy", "w:gz", compresslevel=3) as packed:
        first = tarfile.TarInfo("about.json")
        first.size = len(about)
        packed.addfile(first, io.BytesIO(about))
        packed.add(f"{work}/sql", "database.sql")
        packed.add(installed.CONF, "slurm.conf")
        for directory, _, names in os.walk(STATE):
            for path in (directory, *(f"{directory}/{name}" for name in names)):
                with tolerating(FileNotFoundError):  # its job has just ended
                    packed.add(path, os.path.relpath(path, os.path.dirname(STATE)), recursive=False)
    return f"{work}/copy"


def _have_the_accounts_saved() -> None:
    """No slurmctld starts from a copy without them, and a new one would save them only after five minutes."""
    must("scontrol", "reconfigure", seconds=120)
    deadline = time.monotonic() + 60
    while not os.path.exists(_ACCOUNTS):
        if time.monotonic() > deadline:
            raise NodeError(f"slurmctld has not written {_ACCOUNTS}")
        time.sleep(0.2)
    daemons.wait_for("slurmctld", 60)


def _send(stream: Any, path: str, challenge: str) -> None:
    mac = _mac("sends", challenge)
    with open(path, "rb") as file:
        _say(stream, size=os.fstat(file.fileno()).st_size)
        while block := file.read(_BLOCK):
            mac.update(block)
            stream.write(block)
    _say(stream, proof=mac.hexdigest())


def _receive(stream: Any, challenge: str) -> None:
    answer = _hear(stream)
    if "size" not in answer:
        raise NodeError(answer.get("failure") or "it does not accept this node's munge key")
    mac = _mac("sends", challenge)
    os.makedirs(os.path.dirname(installed.COPY), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(installed.COPY), prefix="copying-") as work:
        with open(os.open(f"{work}/copy", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            while file.tell() < answer["size"] and (block := stream.read(min(_BLOCK, answer["size"] - file.tell()))):
                mac.update(block)
                file.write(block)
            file.flush()
            os.fsync(file.fileno())
        if not hmac.compare_digest(str(_hear(stream).get("proof")).encode(), mac.hexdigest().encode()):
            raise NodeError("the copy was cut short or changed on its way")
        os.replace(f"{work}/copy", installed.COPY)


def _mac(purpose: str, challenge: str) -> hmac.HMAC:
    with open(installed.KEY, "rb") as key:
        return hmac.new(key.read(), f"allready {purpose} {challenge}\n".encode(), hashlib.sha256)


def _say(stream: Any, **message: object) -> None:
    stream.write(json.dumps(message).encode() + b"\n")
    stream.flush()


def _hear(stream: Any) -> dict[str, Any]:
    """Returns nothing for what is no message."""
    with tolerating(ValueError, TypeError):
        return dict(json.loads(stream.readline(1 << 16)))
    return {}
