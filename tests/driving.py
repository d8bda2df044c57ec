"""Using allready as a user does: through its commands."""

import base64
import contextlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from allready.lab import control, host, image
from allready.lab.layout import Lab
from allready.node.setup import bytecode
from tests.commands import ROOT, run

BIN = Path(sys.executable).parent
# For tests of provisioning that need no torch, which takes most of its time.
WITHOUT_TORCH = ("-e", "allready_env=/opt/plain")
# No rank may outlast its job. The supervisor has only just told of the end, and systemd's clean-up follows its exit.
_LEFTOVERS = """
pgrep -af 'torch.distributed|rank.py|allreduce.py|ddp.py|job.py' || true
for _ in $(seq 20); do pgrep -f node.pyz > /dev/null && sleep .1 || break; done
pgrep -af node.pyz || true
ss -Hltnp 'sport != 22' | grep -v containerd || true
"""


def allready(*arguments, **options):
    result = run(BIN / "allready", *arguments, **options)
    assert 'allready/cli/__init__.py", line' not in result.err, result.err
    return result


def read_until(stream, text):
    seen = ""
    while text not in seen:
        line = stream.readline()
        assert line, seen
        seen += line
    return seen


@dataclass
class Site:
    inventory: Path
    lab: Lab | None = None
    directory: Path = ROOT
    """Where commands are typed."""

    def allready(self, command, *arguments, **options):
        return allready(
            *command.split(), "--json", "-i", self.inventory, *arguments, **{"cwd": self.directory, **options}
        )

    def launch(self, *arguments, **options):
        """On two nodes, unless the arguments choose."""
        nodes = () if {"--nodes", "--hosts"} & set(arguments) else ("--nodes", "2")
        return self.allready("launch", "--no-check", *nodes, *arguments, **options)

    def write(self, files):
        for name, text in files.items():
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_text(text)

    def start(self, command, *arguments):
        words = [BIN / "allready", command, "--json", "-i", self.inventory, *arguments]
        return subprocess.Popen(
            list(map(str, words)),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=self.directory,
            start_new_session=True,
        )

    def playbook(self, *arguments):
        return run(BIN / "ansible-playbook", "-i", self.inventory, *arguments)

    def try_on(self, node, script):
        """As root."""
        ssh, *options = self.lab.ssh(self.lab.node(node))
        # The default key exchange doubles the cost of a call, and the tests make thousands.
        return run(ssh, "-oKexAlgorithms=curve25519-sha256", *options, "sudo sh -e", stdin=script)

    def on(self, node, script):
        return self.try_on(node, script).succeeded().out

    def everywhere(self, script):
        return [self.on(node.name, script) for node in self.lab.nodes()]

    def put(self, node, path, text):
        encoded = base64.b64encode(text.encode()).decode()
        self.on(node, f"mkdir -p {Path(path).parent}; echo {encoded} | base64 -d > {path}")

    @contextlib.contextmanager
    def broken(self, *faults):
        """Each fault is its name, and optionally its nodes."""
        try:
            for fault in faults:
                allready("lab", "break", "--name", self.lab.name, *fault.split()).succeeded()
            yield
        finally:
            allready("lab", "heal", "--name", self.lab.name).succeeded()

    def install(self, *packages, nodes=None):
        control.ask(self.lab, "packages", *packages)
        for node in [node.name for node in self.lab.nodes()] if nodes is None else nodes:
            self.on(
                node,
                f"DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends {' '.join(packages)}",
            )

    def from_outside(self, node, port):
        """Whether the switch, which is no peer, can connect."""
        target = f"TCP:{self.lab.node(node).address}:{port},connect-timeout=1"
        return run(*host.as_root(["nsenter", f"--net={self.lab.switch}", "socat", "/dev/null", target])).status == 0

    def borrow_torch(self, other, nodes=None):
        """Hard links to the environment of a lab's first node: a second, where building one takes fifteen for each node."""
        other.finish_compiling("n1")
        source = other.lab.disk(other.lab.node("n1")) / "upper/opt"
        for node in map(self.lab.node, nodes) if nodes else self.lab.nodes():
            # /home is a plain directory on the same file system, which the node sees at once.
            copy = f"home/.opt-{node.name}"
            run(*host.as_root(["cp", "-al", str(source), str(self.lab.disk(node) / copy)])).succeeded()
            self.on(node.name, f"echo '/{copy} /opt none bind' >> /etc/fstab; mount /opt")
        return self

    def borrow_python(self):
        """Debian 12's, for a borrowed torch on Debian 13. The only small build of torch in reach is for that one."""
        for node in self.lab.nodes():
            parts = ("usr/bin/python3.11", "usr/lib/python3.11", "etc/python3.11")
            packed = str(self.lab.disk(node) / "home/.python.tar")
            run(*host.as_root(["tar", "-C", str(image.location(12)), "-cf", packed, *parts])).succeeded()
            self.on(node.name, "tar -C / -xf /home/.python.tar")
        return self

    def settle(self, nodes=None):
        """Waits for the bytecode that a provision leaves to idle time."""
        for node in nodes or [node.name for node in self.lab.nodes()]:
            self.on(node, f"while systemctl -q is-active {bytecode.UNIT}; do sleep .3; done")

    def finish_compiling(self, node):
        """The same at normal priority, since beside another test there is no idle time."""
        pids = f"$(cat /sys/fs/cgroup/system.slice/{bytecode.UNIT}/cgroup.procs)"
        self.on(node, f"for pid in {pids}; do chrt --other -p 0 $pid; echo 0 > /proc/$pid/autogroup; done || true")
        self.settle([node])

    def without_torch(self):
        self.everywhere("mkdir -p /opt/plain/bin && ln -sf /usr/bin/python3 /opt/plain/bin/python")
        return self

    def leftovers(self, nodes=None):
        """A job's processes and listening ports."""
        return "".join(self.on(node, _LEFTOVERS) for node in nodes or [node.name for node in self.lab.nodes()])
