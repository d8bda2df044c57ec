"""The peer list: every node of the inventory with its address and names, whether or not it answered."""

import ipaddress
import re

from allready.model.cluster import Cluster
from allready.model.findings import Finding
from allready.model.state import Peer
from allready.network.fabric import Link

_HOST_NAME = re.compile(r"(?!localhost\b)[a-z0-9_][a-z0-9_.-]{0,252}", re.IGNORECASE)


def peer_list(cluster: Cluster, links: dict[str, Link]) -> dict[str, Peer]:
    peers = {}
    for node in cluster.settings:
        earlier = cluster.state.peers.get(node)
        if node in links:
            peers[node] = Peer(links[node].address, names_of(cluster, node))
        elif earlier:
            peers[node] = earlier
    # What a living node holds now outranks what an absent one held once.
    taken = {peers[node].address for node in links}
    return {node: peer for node, peer in peers.items() if node in links or peer.address not in taken}


def names_of(cluster: Cluster, node: str) -> list[str]:
    """The full name comes first, so that `hostname -f` stays as it was."""
    survey = cluster.surveys[node]
    earlier = cluster.state.peers.get(node, Peer("", [])).names
    fqdn = survey.fqdn or next((name for name in earlier if name.startswith(f"{survey.hostname}.")), None)
    names: dict[str, str] = {}
    for name in (fqdn, survey.hostname, survey.hostname.partition(".")[0], node):
        if name and _HOST_NAME.fullmatch(name) and not _is_address(name):
            names.setdefault(name.lower(), name)
    return list(names.values())


def clashes(peers: dict[str, Peer]) -> list[Finding]:
    holders: dict[str, list[str]] = {}
    for node, peer in peers.items():
        for value in (peer.address, *peer.names):
            holders.setdefault(value.lower(), []).append(node)
    shared: dict[tuple[str, ...], list[str]] = {}
    for value, nodes in holders.items():
        if len(nodes) > 1:
            shared.setdefault(tuple(nodes), []).append(value)
    return [
        Finding(
            "duplicate-node",
            "error",
            list(nodes),
            f"{' and '.join(nodes)} both go by {', '.join(values)}.",
            "List each machine once, and give each an address and a host name of its own "
            "(sudo hostnamectl set-hostname NAME).",
        )
        for nodes, values in shared.items()
    ]


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name.isdigit()
    return True
