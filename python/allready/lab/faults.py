"""Real faults, for tests and for teaching. Each knows how to undo itself."""

from collections.abc import Callable
from dataclasses import dataclass

from allready.lab import machine
from allready.lab.host import inside, run
from allready.lab.layout import Lab, Node
from allready.model.errors import InputError

_VERSION_FILE = "/opt/allready/env/lib/python3*/site-packages/torch/version.py"
_USER_LIMITS = "/etc/systemd/system/user@.service.d/99-lab.conf"
_SHAPE = "tbf rate {}mbit burst 256k latency 20ms"
_SLOW_MBIT = 50


@dataclass(frozen=True)
class Scene:
    """The victim, and for a fault on a path, the other end."""

    lab: Lab
    node: Node
    peer: Node

    def shell(self, script: str) -> None:
        values = {
            "name": self.node.name,
            "nic": self.node.nic,
            "peer": self.peer.name,
            "peer_address": self.peer.address,
        }
        prelude = "".join(f"{name}={value}\n" for name, value in values.items())
        run(*self.lab.ssh(self.node), "sudo sh -e", stdin=prelude + script)

    def switch(self, script: str) -> None:
        inside(self.lab.switch, "sh", "-e", stdin=script)


Act = Callable[[Scene], None]


@dataclass(frozen=True)
class Fault:
    meaning: str
    inject: Act
    heal: Act


def _on_node(meaning: str, inject: str, heal: str) -> Fault:
    return Fault(meaning, lambda scene: scene.shell(inject), lambda scene: scene.shell(heal))


def _in_hosts(meaning: str, edit: str) -> Fault:
    return _on_node(
        meaning, f"cp -n /etc/hosts /etc/hosts.lab\n{edit}", "[ ! -e /etc/hosts.lab ] || mv /etc/hosts.lab /etc/hosts"
    )


def _block_one_way(scene: Scene) -> None:
    rule = f"ip saddr {scene.peer.address} ip daddr {scene.node.address} tcp flags & (syn | ack) == syn drop"
    scene.switch(
        f"nft 'add table bridge lab; add chain bridge lab forward {{ type filter hook forward priority 0; }}; "
        f"add rule bridge lab forward {rule}'"
    )


def _mtu(nics: int, port: int, offloads: str) -> Act:
    def act(scene: Scene) -> None:
        # Jumbo frames everywhere but on one switch port. With offloads on, a veth carries any size.
        for node in scene.lab.nodes():
            script = f"ip link set {node.nic} mtu {nics}; ethtool -K {node.nic} tso {offloads} gso {offloads}"
            inside(scene.lab.netns(node), "sh", "-e", stdin=script)
            scene.switch(f"ip link set {node.name} mtu {port if node == scene.node else nics}")

    return act


def _slow_node(scene: Scene) -> None:
    shape(scene.lab, scene.node, _SLOW_MBIT)


def _slow_link(scene: Scene) -> None:
    for port, source in ((scene.node, scene.peer), (scene.peer, scene.node)):
        tc = f"tc {{}} dev {port.name}"
        scene.switch(
            f"{tc.format('qdisc replace')} root handle 2: htb\n"
            f"{tc.format('class replace')} parent 2: classid 2:1 htb rate {_SLOW_MBIT}mbit quantum 1514\n"
            f"{tc.format('filter add')} parent 2: protocol ip u32 match ip src {source.address} flowid 2:1"
        )


def _reshape(scene: Scene) -> None:
    for node in (scene.node, scene.peer):
        shape(scene.lab, node, speed(scene.lab))


def _revive(scene: Scene) -> None:
    machine.power_off(scene.lab, scene.node)
    inside(scene.lab.netns(scene.node), "ip", "link", "set", scene.node.nic, "up")
    machine.power_on(scene.lab, scene.node)
    machine.wait_for_ssh(scene.lab, scene.node)


def _kill(scene: Scene) -> None:
    inside(scene.lab.netns(scene.node), "ip", "link", "set", scene.node.nic, "down")
    machine.power_off(scene.lab, scene.node)


FAULTS = {
    "stock-hosts": _in_hosts(
        "the node's own name resolves to 127.0.1.1",
        'sed -i "/^10\\..*\\s$name\\$/d; 1a 127.0.1.1 $name.lab.test $name" /etc/hosts',
    ),
    "stale-hosts": _in_hosts(
        "the node has an old address for its peer",
        'sed -i "/\\s$peer\\$/d; 1a 10.77.0.250 $peer.lab.test $peer" /etc/hosts',
    ),
    "rendezvous-only": _on_node(
        "the node's firewall passes SSH and the rendezvous ports, and nothing else",
        "cp -n /etc/ufw/user.rules /etc/ufw/user.rules.lab\n"
        "ufw show added | sed -n \"s/^ufw \\(.*\\) comment 'allready'/\\1/p\" | xargs -rL1 ufw delete\n"
        "ufw allow 29400:29599/tcp",
        "[ ! -e /etc/ufw/user.rules.lab ] || { mv /etc/ufw/user.rules.lab /etc/ufw/user.rules; ufw reload; }",
    ),
    "one-way": Fault(
        "the switch drops new connections from the peer to the node",
        _block_one_way,
        lambda scene: scene.switch("nft 'add table bridge lab; delete table bridge lab'"),
    ),
    "mtu": Fault(
        "all NICs send jumbo frames, and the node's switch port drops them",
        _mtu(9000, 1500, "off"),
        _mtu(1500, 1500, "on"),
    ),
    "decoy": _on_node(
        "a container bridge on the node takes its traffic for the peer",
        "ip link add docker9 type bridge; ip addr add 172.31.0.1/16 dev docker9; ip link set docker9 up\n"
        "ip route add $peer_address dev docker9",
        "ip link del docker9 || true",
    ),
    "held-port": _on_node(
        "another program listens on torchrun's ports",
        "systemd-run -q --unit lab-holder python3 -c "
        "'import socket, time; held = [socket.create_server((\"\", p)) for p in (29400, 29500)]; time.sleep(1e6)'\n"
        "until ss -ltn | grep -q :29500; do sleep .1; done",
        "systemctl stop lab-holder || true",
    ),
    "version-skew": _on_node(
        "the node's torch says that it is another release (provision first)",
        f"f=$(ls {_VERSION_FILE}); cp -pn $f /root/version.py; sed -i \"s/^__version__ = '[0-9.]*/__version__ "
        "= '2.12.0/\" $f",
        f"[ ! -e /root/version.py ] || ! grep -q 2.12.0 {_VERSION_FILE} || cp -p /root/version.py "
        f"{_VERSION_FILE}; rm -f /root/version.py",
    ),
    "small-shm": _on_node(
        "/dev/shm has 16 MiB", "mount -o remount,size=16m /dev/shm", "mount -o remount,size=10% /dev/shm"
    ),
    "low-limits": _on_node(
        "jobs may open 128 files and lock 64 KiB",
        f"mkdir -p $(dirname {_USER_LIMITS}); printf '[Service]\\nLimitNOFILE=128\\nLimitMEMLOCK=65536\\n' > "
        f"{_USER_LIMITS}\n"
        "echo '* hard nofile 128' > /etc/security/limits.d/99-lab.conf\n"
        "systemctl daemon-reload; systemctl restart user@1000",
        f"rm -f {_USER_LIMITS} /etc/security/limits.d/99-lab.conf; systemctl daemon-reload; systemctl restart "
        "user@1000",
    ),
    "dead-node": Fault("the node loses power", _kill, _revive),
    "slow-node": Fault(f"the node's link runs at {_SLOW_MBIT} Mbit/s", _slow_node, _reshape),
    "slow-link": Fault(f"the path between the node and its peer runs at {_SLOW_MBIT} Mbit/s", _slow_link, _reshape),
}


def inject(lab: Lab, name: str, node: str, peer: str) -> None:
    if name not in FAULTS:
        raise InputError(f"There is no fault {name!r}.", f"Name one of: {', '.join(FAULTS)}.")
    nodes = lab.running_nodes()
    victim = lab.node(node) if node else nodes[min(1, len(nodes) - 1)]
    other = lab.node(peer) if peer else next((other for other in nodes if other != victim), victim)
    # Recorded first, so that a half-made fault is healed too.
    with open(lab.home / "faults", "a") as record:
        print(name, victim.name, other.name, file=record)
    FAULTS[name].inject(Scene(lab, victim, other))


def heal(lab: Lab) -> None:
    lab.running_nodes()
    record = lab.home / "faults"
    for line in reversed(record.read_text().splitlines() if record.exists() else []):
        name, node, peer = line.split()
        FAULTS[name].heal(Scene(lab, lab.node(node), lab.node(peer)))
    record.unlink(missing_ok=True)


def set_speed(lab: Lab, mbit: int) -> None:
    """For every link; 0 lifts the limit."""
    for node in lab.running_nodes():
        shape(lab, node, mbit)
    (lab.home / "speed").write_text(str(mbit))


def speed(lab: Lab) -> int:
    return int((lab.home / "speed").read_text()) if (lab.home / "speed").exists() else 0


def shape(lab: Lab, node: Node, mbit: int) -> None:
    for netns, device in ((lab.netns(node), node.nic), (lab.switch, node.name)):
        script = f"tc qdisc del dev {device} root || true\n"
        inside(
            netns, "sh", "-e", stdin=script + (f"tc qdisc add dev {device} root {_SHAPE.format(mbit)}" if mbit else "")
        )
