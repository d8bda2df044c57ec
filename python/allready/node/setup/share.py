"""One directory that all nodes mount over NFS. Nothing here deletes what is in it."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from dataclasses import asdict, dataclass, field

from ..rpc.protocol import load
from ..system import HEADING, NodeError, disable, entries, must, read, read_json, run, which, write, write_json

RECORD, EXPORTS = "/etc/allready/share.json", "/etc/exports.d/allready.exports"
_OPTIONS = "rw,sync,root_squash,no_subtree_check"


@dataclass
class Share:
    path: str
    server: str
    """Its name in the cluster."""
    address: str = ""
    """On a client: the server's."""
    peers: list[str] = field(default_factory=list)
    """On the server: their addresses."""
    format: int = 1


@dataclass
class Found:
    recorded: Share | None = None
    in_force: bool = False
    programs: list[str] = field(default_factory=list)
    exported: bool = False
    mounted: bool = False
    has_files: bool = False
    """These three are about the path that is asked for, and someone else's doing."""


def recorded() -> Share | None:
    return load(Share, stored) if (stored := read_json(RECORD)) else None


def survey(path: str | None) -> Found:
    """It never touches a mount, whose server may have died."""
    found = Found(own := recorded(), programs=[name for name in ("exportfs", "mount.nfs4") if which(name)])
    if own:
        is_active = not run("systemctl", "is-active", "--quiet", _service(own)).status
        found.in_force = is_active and all(read(place) == text.strip() for place, text in _files(own).items())
    if path and not (own and own.path == path and own.address):
        theirs = [place for place in ("/etc/exports", *glob.glob("/etc/exports.d/*.exports")) if place != EXPORTS]
        found.exported = any(line.split()[:1] == [path] for place in theirs for line in _lines(place))
        mounts = [line.split() for line in (*_lines("/proc/self/mounts"), *_lines("/etc/fstab"))]
        kinds = [words[2] for words in mounts if words[1:2] == [path] and words[2:]]
        found.mounted = any(kind.startswith(("nfs", "autofs", "cifs", "fuse")) for kind in kinds)
        found.has_files = not found.mounted and bool(kinds or entries(path))
    return found


def bring_about(wanted: Share | None) -> None:
    os.umask(0o022)
    earlier = recorded()
    if earlier and not (wanted and (wanted.path, wanted.address) == (earlier.path, earlier.address)):
        _undo(earlier)
    if not wanted:
        return
    write_json(RECORD, asdict(wanted), 0o644)
    if not (wanted.address or os.path.exists(wanted.path)):
        os.makedirs(wanted.path)
        os.chmod(wanted.path, 0o1777)
    for place, text in _files(wanted).items():
        os.makedirs(os.path.dirname(place), exist_ok=True)
        write(place, text.encode(), 0o644)
    if wanted.address:
        must("systemctl", "daemon-reload")
    must("systemctl", "enable", "--now", "--no-reload", _service(wanted), seconds=300)
    if not wanted.address:
        _export(wanted.path, wanted.peers, earlier.peers if earlier and earlier.path == wanted.path else [])
    elif (done := run("ls", "-d", f"{wanted.path}/.", seconds=120)).status:
        raise NodeError(f"{wanted.path} cannot be mounted from {wanted.server}: {done.message}")


def _undo(earlier: Share) -> None:
    if earlier.address:
        mount = _service(earlier).removesuffix(".automount") + ".mount"
        if run("systemctl", "stop", mount, seconds=120).status:
            raise NodeError(f"{earlier.path} is in use, and stays mounted. Provision again when it is not.")
        disable(_service(earlier))
    else:
        _export(earlier.path, [], earlier.peers)
    for place in (*_files(earlier), RECORD):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(place)


def _export(path: str, peers: list[str], earlier: list[str]) -> None:
    """One by one, since `exportfs -r` would also drop what someone has exported by hand."""
    for peer in peers:
        must("exportfs", "-o", _OPTIONS, f"{_bracketed(peer)}:{path}")
    for peer in set(earlier) - set(peers):
        done = run("exportfs", "-u", f"{_bracketed(peer)}:{path}")
        if done.status and re.search(rf"(?m)^{re.escape(path)}\s+{re.escape(peer)}$", run("exportfs").out):
            raise done.error(f"{peer} can still mount {path}: {done.message}")


def _service(own: Share) -> str:
    if not own.address:
        return "nfs-server"
    return must("systemd-escape", "--path", "--suffix=automount", own.path).strip()


def _files(own: Share) -> dict[str, str]:
    if not own.address:
        clients = " ".join(f"{peer}({_OPTIONS})" for peer in own.peers)
        return {EXPORTS: HEADING + (f"{own.path} {clients}\n" if clients else "")}
    # It is mounted when first used, so no boot waits for it. A soft mount could lose what was written.
    unit = f"/etc/systemd/system/{_service(own).removesuffix('.automount')}"
    what = f"What={_bracketed(own.address)}:{own.path}\nWhere={own.path}\nType=nfs4\n"
    return {
        f"{unit}.mount": f"{HEADING}[Mount]\n{what}Options=hard,nosuid,nodev,retry=0\nTimeoutSec=15\n",
        f"{unit}.automount": f"{HEADING}[Automount]\nWhere={own.path}\n[Install]\nWantedBy=multi-user.target\n",
    }


def _bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def _lines(path: str) -> list[str]:
    return [line.replace('"', "") for line in read(path).splitlines() if not line.lstrip().startswith("#")]
