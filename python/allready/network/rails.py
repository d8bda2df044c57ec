"""The NICs that carry a job's tensors over TCP. All else, such as its rendezvous, stays on the cluster network."""

import itertools
from ipaddress import ip_interface

from allready.model.cluster import Cluster
from allready.model.state import Cable, End
from allready.network.fabric import Link

Rails = dict[str, list[Link]]


def for_tensors(cluster: Cluster, links: dict[str, Link]) -> Rails:
    """As many for each node, in an order in which the first of one node reaches the first of the others."""
    return _over_cables(cluster, links) or _over_switches(cluster, links)


def is_set_up(cluster: Cluster, end: End) -> bool:
    nic = cluster.nic(end.node, end.port)
    return bool(nic and nic.up and end.address in nic.addresses)


def live_cables(cluster: Cluster, nodes: list[str]) -> list[Cable]:
    among = [cable for cable in cluster.cables if cable.nodes <= set(nodes)]
    return [cable for cable in among if all(is_set_up(cluster, end) for end in cable.ends)]


def planes(cables: list[Cable], nodes: list[str]) -> list[dict[frozenset[str], Cable]]:
    """Sets of cables that each join every pair of `nodes` once."""
    pairs = list(map(frozenset, itertools.combinations(nodes, 2)))
    between = [[cable for cable in cables if cable.nodes == pair] for pair in pairs]
    return [dict(zip(pairs, chosen, strict=True)) for chosen in zip(*between, strict=False)]


def home_end(plane: dict[frozenset[str], Cable], node: str) -> End:
    """A rank listens on one address. In a triangle, the peer on the other cable has a route to it."""
    peer = min(other for pair in plane for other in pair if other != node)
    return plane[frozenset((node, peer))].seen_from(node)[0]


def calls(cluster: Cluster, links: dict[str, Link]) -> dict[str, dict[str, list[str]]]:
    """For the probes: by node and further address, whom to call. On a switch, two neighbours tell enough."""
    nodes, found = list(links), {node: dict[str, list[str]]() for node in links}
    for cable in live_cables(cluster, nodes):
        for near, far in (cable.ends, cable.ends[::-1]):
            found[near.node][near.ip] = [far.ip]
    rails = _over_switches(cluster, links)
    for place, node in enumerate(nodes):
        neighbours = {nodes[place - 1], nodes[(place + 1) % len(nodes)]}
        for number, rail in enumerate(rails[node][1:], 1):
            found[node].setdefault(rail.address, sorted(rails[other][number].address for other in neighbours))
    return found


def _over_cables(cluster: Cluster, links: dict[str, Link]) -> Rails:
    nodes, found, subnets = list(links), {node: list[Link]() for node in links}, set()
    if not 2 <= len(nodes) <= 3:
        return {}
    live = live_cables(cluster, nodes)
    for plane in planes(live if len(nodes) == 2 else cluster.cables, nodes):
        ends = {node: home_end(plane, node) for node in nodes}
        subnet = ip_interface(ends[nodes[0]].address).network
        if all(cable in live for cable in plane.values()) and subnet not in subnets:  # one subnet has one way out
            subnets.add(subnet)
            for node, end in ends.items():
                found[node].append(_link(cluster, node, end.ip))
    speeds = [min(rail.speed or 0 for rail in plane) for plane in zip(*found.values(), strict=True)]
    if not speeds or 0 < max(speeds) < min(link.speed or 0 for link in links.values()):
        return {}
    return {
        node: [rail for rail, speed in zip(own, speeds, strict=True) if speed == max(speeds)]
        for node, own in found.items()
    }


def _over_switches(cluster: Cluster, links: dict[str, Link]) -> Rails:
    """Only those that provisioning has found, and opened in the firewalls."""
    found = {node: [link] for node, link in links.items()}
    for addresses in zip(*(cluster.remembered(node).rails for node in links), strict=False) if len(links) > 1 else ():
        rail = {node: _link(cluster, node, address) for node, address in zip(links, addresses, strict=True)}
        if all(link.interface and link != links[node] for node, link in rail.items()):
            for node, link in rail.items():
                found[node].append(link)
    return found


def _link(cluster: Cluster, node: str, address: str) -> Link:
    """Without an interface where none that is up has the address."""
    nics = cluster.surveys[node].interfaces
    nic = next((nic for nic in nics if nic.up and any(own.startswith(f"{address}/") for own in nic.addresses)), None)
    return Link(nic.name, address, nic.speed, nic.mtu) if nic else Link("", address, None, 0)
