"""`allready shell`: a shell in a job's directory and environment."""

from __future__ import annotations

import fcntl
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

from ..rpc.protocol import load
from ..setup.slurm import installed
from ..system import read_json
from . import containers, store, units
from .records import Job
from .slurm import commands, seating, standing
from .tunnel import Tunnel

# The command of a job that is there only for a shell. It ends with that, also if the connection has dropped.
HOLDER = """
import fcntl, os, time
lock, deadline = os.environ["ALLREADY_JOB_DIR"] + "/.shell", time.monotonic() + 120
while not os.path.exists(lock) and time.monotonic() < deadline:
    time.sleep(0.2)
time.sleep(1)
fcntl.flock(open(lock, "a"), fcntl.LOCK_EX)
"""


@dataclass
class Part:
    nodes: list[str]
    place: int
    """This node's among them."""
    running: bool
    under_slurm: bool
    shell: list[str] | None
    """The command that opens one. None for a job of an earlier release."""
    tunnel: list[str] | None
    """With a port added, the command that leads to it."""


@dataclass
class Way:
    part: Part
    ssh: list[str]


def locate(job: str, node: str) -> Part | None:
    directory = store.locate(job, node)
    if not (own := read_json(f"{directory}/job.json")):
        return None
    shell, tunnel = (
        [sys.executable, "-I", "-S", f"{directory}/node.pyz", verb, directory] if "launcher" in own else None
        for verb in ("shell", "tunnel")
    )
    place = own["nodes"].index(own["node"])
    return Part(own["nodes"], place, store.running(directory), standing.is_batch(directory), shell, tunnel)


def _enter_the_allocation(directory: str, verb: str, *arguments: str) -> None:
    """Under Slurm, this process becomes a step of the job's. Returns if the job has ended."""
    is_whole, said = standing.is_batch(directory), ""
    first = f"{directory}/{standing.OURS}/0" if is_whole else directory
    while not standing.has_ended(seen := standing.look(directory)):
        if seen.state == "RUNNING" and "began" in standing.fresh_json(first, "status.json"):
            own = read_json(f"{first}/job.json")
            options = ["--gres=none"] if verb == "tunnel" else ["--whole", *(["--pty"] if os.isatty(0) else [])]
            node = own["node"] if is_whole else installed.own_name()
            step = commands.in_job(seen.number, "--nodes=1", "--ntasks=1", f"--nodelist={node}", *options)
            os.execvp(step[0], [*step, own["python"], "-I", "-S", f"{directory}/node.pyz", verb, first, *arguments])
        if standing.waiting_for(seen) not in ("", said):
            print(f"Waiting for {(said := standing.waiting_for(seen))}.", file=sys.stderr, flush=True)
        time.sleep(0.5)


def open_tunnel(directory: str, port: str) -> None:
    if standing.is_batch(directory):
        _enter_the_allocation(directory, "tunnel", port)
        sys.exit("The job has ended, and Slurm has its nodes back.")
    own = read_json(f"{directory}/job.json")
    Tunnel(sys.stdin.buffer, sys.stdout.buffer).run(
        [("localhost", int(port)), (own["addresses"][own["node"]], int(port))]
    )


def open_shell(directory: str, in_a_step: str = "") -> None:
    if in_a_step:
        seating.as_a_rank_would_start()
    elif standing.is_slurms(directory):
        _enter_the_allocation(directory, "shell", "in a step")
        print("The job has ended, so this shell is outside Slurm.", file=sys.stderr)
    with open(f"{directory}/.shell", "a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        said = ""
        while store.running(directory) and "began" not in (status := read_json(f"{directory}/status.json")):
            if status.get("waiting_for", "") not in ("", said):
                print(f"Waiting for {(said := status['waiting_for'])}.", file=sys.stderr)
            time.sleep(0.2)
        job = load(Job, read_json(f"{directory}/job.json"))
        if not store.running(directory) and job.command[-1:] == [HOLDER]:
            sys.exit("The job has ended before its shell was opened.")
        command, workdir = [job.python, f"{directory}/rank.py", "shell"], os.path.join(directory, job.workdir)
        if job.container:
            containers.ensure_image(job.container)
            command = containers.command(job.container, directory, command, workdir, terminal=os.isatty(0))
        shell = subprocess.Popen(command if in_a_step else units.guarded(command), cwd=workdir)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for what runs in the shell
        # A shell that has no job any more must not go on using its GPUs.
        while shell.poll() is None and (job.command[-1:] != [HOLDER] or store.running(directory)):
            time.sleep(0.3)
        if shell.poll() is None:
            shell.send_signal(signal.SIGHUP)
            sys.exit("\nThe job has ended, and its shell with it.")
        sys.exit(shell.returncode)
