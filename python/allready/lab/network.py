"""A namespace for each node, wired to a bridge in a namespace of its own. Nothing leads out."""

from pathlib import Path

from allready.lab.host import inside, run
from allready.lab.layout import SWITCH_ADDRESS, Lab, Node


def create_switch(lab: Lab) -> None:
    _create_namespace(lab.switch)
    # With br_netfilter, which Docker loads, a bridge tries to answer a frame that is too large with ICMP. A switch only
    # drops it. The settings belong to this namespace alone, and are missing without that module.
    filters = [f"net.bridge.bridge-nf-call-{tables}=0" for tables in ("iptables", "ip6tables", "arptables")]
    inside(lab.switch, "sysctl", "--quiet", "--ignore", *filters)
    _ip(lab.switch, "link add br0 type bridge", f"addr add {SWITCH_ADDRESS}/24 dev br0", "link set br0 up")


def plug_in(lab: Lab, node: Node) -> None:
    """The switch port is named after the node."""
    netns = lab.netns(node)
    _create_namespace(netns)
    _ip(
        lab.switch,
        f"link add {node.name} type veth peer name {node.nic} netns {netns}",
        f"link set {node.name} master br0 up",
    )
    _ip(netns, f"addr add {node.address}/24 dev {node.nic}", f"link set {node.nic} up")


def remove(lab: Lab) -> None:
    for netns in lab.switch.parent.glob("*"):
        if netns.stat().st_dev != netns.parent.stat().st_dev:
            run("umount", "--lazy", netns)


def _create_namespace(netns: Path) -> None:
    # Not `ip netns add`, which leaves a mount on /run/netns for good.
    netns.parent.mkdir(exist_ok=True)
    netns.touch()
    run("unshare", f"--net={netns}", "ip", "link", "set", "lo", "up")


def _ip(netns: Path, *commands: str) -> None:
    inside(netns, "ip", "-batch", "-", stdin="\n".join(commands) + "\n")
