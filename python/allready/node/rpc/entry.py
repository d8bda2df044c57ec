"""Where the archive of node code starts when it runs as a program of its own."""

from __future__ import annotations

import os
import sys

from . import protocol

_FOR_THE_SYSTEM = {
    "restore": "setup.boot:restore",
    "guard": "setup.boot:guard_jobs",
    "cables": "setup.cables.ports:restore",
    "slurm-serve": "setup.slurm.copying:serve",
    "slurm-copy": "setup.slurm.copying:renew",
    "slurm-guard": "setup.slurm.succession:guard",
    "health": "run.slurm.health:run",
    "slurm-mail": "run.notes:from_slurm",
    "metrics": "monitor.gather:run",
    "compile": "monitor.compiling:run",
}
_PROGRAMS = {
    "supervise": "run.supervisor:supervise",
    "sweep": "run.store:after_unit",  # its log, sweep.log, is among the files of stored jobs
    "probe": "run.probe.control:keep",
    "agent": "run.probe.agent:run",
}
# These keep the streams that they were started with.
_IN_THE_OPEN = {
    "shell": "run.terminal:open_shell",
    "sshd": "run.editor:serve",
    "session": "run.editor:session",
    "tunnel": "run.terminal:open_tunnel",
    "inspect": "run.schedulers.site_slurm:inspect_here",
    "batch": "run.slurm.allocated:batch",
    "task": "run.slurm.allocated:task",
}


def main() -> None:
    if sys.argv[1] in _FOR_THE_SYSTEM:
        protocol.named(_FOR_THE_SYSTEM[sys.argv[1]])()
        return
    verb, directory = sys.argv[1], os.path.abspath(sys.argv[2])
    protocol.named("setup.limits:use_all")()
    if verb in _IN_THE_OPEN:
        protocol.named(_IN_THE_OPEN[verb])(directory, *sys.argv[3:])
        return
    log = os.open(f"{directory}/{verb}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(log, sys.stderr.fileno())
    protocol.named(_PROGRAMS[verb])(directory)
