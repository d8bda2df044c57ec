"""Choosing the network that carries cluster traffic, and each node's place on it."""

import functools
import ipaddress
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from allready.model.cluster import Cluster
from allready.model.errors import Refusal
from allready.model.findings import Finding
from allready.node.facts.interfaces import Interface, Route
from allready.node.survey import Survey

Address = ipaddress.IPv4Interface | ipaddress.IPv6Interface
_HOST_ONLY = re.compile(r"lo$|docker|br-[0-9a-f]{12}|virbr|podman|cni|flannel|cali|lx[cd]br|incusbr|vboxnet|vmnet")
_VPN = re.compile(r"tailscale|zt|wg|tun|ppp|nebula")


@dataclass(frozen=True)
class Link:
    interface: str
    address: str
    speed: int | None
    mtu: int


@dataclass(frozen=True)
class _Option:
    nic: Interface
    address: Address

    @property
    def vpn(self) -> bool:
        return self.nic.kind in ("tun", "wireguard") or bool(_VPN.match(self.nic.name))

    @property
    def merit(self) -> tuple[bool, int]:
        return not self.vpn, self.nic.speed or 0


Choice = dict[str, _Option]
# These are asked for each pair of nodes.
_address, _network = functools.cache(ipaddress.ip_address), functools.cache(ipaddress.ip_network)


def choose(cluster: Cluster) -> tuple[dict[str, Link], list[Finding]]:
    """Links for the surveyed nodes, and findings about those that can have none."""
    options = {node: _options(cluster, node) for node in cluster.surveys}
    _drop_repeated_addresses(cluster, options)
    findings = [_no_option(cluster, node) for node, own in options.items() if not own]
    options = {node: own for node, own in options.items() if own}
    if not options:
        return {}, findings
    chosen = _remembered(cluster, options) or _best(cluster, options)
    links = {
        node: Link(option.nic.name, str(option.address.ip), option.nic.speed, option.nic.mtu)
        for node, option in chosen.items()
    }
    return links, findings


def route_to(routes: list[Route], address: str) -> str | None:
    """The interface by which the main routing table reaches `address`."""
    target = _address(address)
    matching = [(_network(route.destination), route) for route in routes]
    ranked = [(net.prefixlen, -route.metric, route.interface) for net, route in matching if target in net]
    return max(ranked)[2] if ranked else None


def outward_addresses(survey: Survey) -> list[str]:
    """Those by which another machine could know this one."""
    nics = [nic for nic in survey.interfaces if not (nic.dead_end or nic.cabled or _HOST_ONLY.match(nic.name))]
    held = [ipaddress.ip_interface(address).ip for nic in nics for address in nic.addresses]
    return sorted(str(address) for address in held if not (address.is_loopback or address.is_link_local))


def misleads_nccl(nic: Interface) -> bool:
    """Left to itself NCCL skips docker*, lo and virbr*, and takes any other device that is up."""
    return bool(_HOST_ONLY.match(nic.name) or _VPN.match(nic.name)) and not nic.name.startswith(
        ("docker", "lo", "virbr")
    )


def _options(cluster: Cluster, node: str) -> list[_Option]:
    settings = cluster.settings[node]
    subnet = ipaddress.ip_network(settings.network) if settings.network else None
    found = []
    for nic in cluster.surveys[node].interfaces:
        if not nic.up or nic.cabled or settings.interface not in (None, nic.name):
            continue
        if not (settings.interface or subnet) and (nic.dead_end or _HOST_ONLY.match(nic.name)):
            continue
        for address in map(ipaddress.ip_interface, nic.addresses):
            if not address.ip.is_link_local and (subnet is None or address.ip in subnet):
                found.append(_Option(nic, address))
    return found


def _drop_repeated_addresses(cluster: Cluster, options: dict[str, list[_Option]]) -> None:
    """An address that two machines hold is a private bridge or a BMC's link, unless it is all they have."""
    held = {(option.address.ip, cluster.surveys[node].machine) for node, own in options.items() for option in own}
    holders = Counter(address for address, _ in held)
    for node, own in options.items():
        options[node] = [option for option in own if holders[option.address.ip] == 1] or own


def _remembered(cluster: Cluster, options: dict[str, list[_Option]]) -> Choice | None:
    peers = cluster.state.peers
    kept = {
        node: option
        for node, own in options.items()
        for option in own
        if node in peers and str(option.address.ip) == peers[node].address
    }
    if len(kept) == len(options):
        return kept
    # A new or renumbered node joins the network that the others are on.
    known = [ipaddress.ip_address(peer.address) for peer in peers.values()]
    for node, own in options.items():
        nearby = [option for option in own if any(address in option.address.network for address in known)]
        if node not in kept and nearby:
            kept[node] = max(nearby, key=lambda option: option.merit)
    return kept if len(kept) == len(options) else None


def _best(cluster: Cluster, options: dict[str, list[_Option]]) -> Choice:
    shared = subnets_shared_on(options)
    direct = [choice for choice in shared if not any(option.vpn for option in choice.values())]
    if not direct:
        # A routed campus network beats a VPN that happens to span it.
        routed = _routed(cluster, options)
        if routed and not (shared and any(option.vpn for option in routed.values())):
            return routed
    candidates = direct or shared
    if not candidates:
        raise Refusal(_no_common_network(options))

    def merit(choice: Choice) -> tuple[bool, int]:
        return min(option.merit for option in choice.values())

    best = [choice for choice in candidates if merit(choice) == max(map(merit, candidates))]
    # Of equals, one that is there for nothing else. Of subnets on the same NICs, the first, which is IPv4.
    return min(best, key=lambda choice: len(choice) > 1 and _is_for_management(cluster, choice))


def _is_for_management(cluster: Cluster, choice: Choice) -> bool:
    return any(is_the_way_in(cluster.surveys[node], option.nic) for node, option in choice.items())


def is_the_way_in(survey: Survey, nic: Interface) -> bool:
    return nic.carries_ssh or any(r.interface == nic.name and r.destination.endswith("/0") for r in survey.routes)


def is_spare(survey: Survey, nic: Interface) -> bool:
    """A port that could hold a direct cable."""
    routed = any(r.interface == nic.name and not r.destination.startswith("fe80") for r in survey.routes)
    in_use = (is_the_way_in(survey, nic) and not nic.cabled) or (routed and not nic.given_addresses)
    return nic.plain and not (nic.dead_end or in_use or _HOST_ONLY.match(nic.name))


def further_rails(cluster: Cluster, links: dict[str, Link]) -> dict[str, list[str]]:
    """Each node's addresses on the other subnets that join all nodes as well as `links` do, on NICs of their own."""
    options = {node: _options(cluster, node) for node in links}
    _drop_repeated_addresses(cluster, options)
    used, found = {(node, link.interface) for node, link in links.items()}, {node: list[str]() for node in links}
    for choice in subnets_shared_on(options) if len(links) > 1 else ():
        nics = {(node, option.nic.name) for node, option in choice.items()}
        alike = all(
            not o.vpn
            and o.nic.speed == links[n].speed
            and o.address.version == ipaddress.ip_address(links[n].address).version
            for n, o in choice.items()
        )
        if alike and not nics & used and not _is_for_management(cluster, choice):
            used |= nics
            for node, option in choice.items():
                found[node].append(str(option.address.ip))
    return found


def subnets_shared_on(options: dict[str, list[_Option]]) -> list[Choice]:
    subnets: dict[object, Choice] = {}
    for node, own in options.items():
        for option in sorted(own, key=lambda option: (option.address.version, -(option.nic.speed or 0))):
            subnets.setdefault(option.address.network, {}).setdefault(node, option)
    return [choice for choice in subnets.values() if len(choice) == len(options)]


def _routed(cluster: Cluster, options: dict[str, list[_Option]]) -> Choice | None:
    """For each node, an address from which its routes lead to every other node."""
    for version in (4, 6):
        left = {node: [option for option in own if option.address.version == version] for node, own in options.items()}
        for _ in range(2):  # the second pass no longer counts on addresses that the first ruled out
            left = {node: [o for o in own if _reaches_all(cluster, node, o, left)] for node, own in left.items()}
        if all(left.values()):
            return {node: max(own, key=lambda option: option.merit) for node, own in left.items()}
    return None


def _reaches_all(cluster: Cluster, node: str, option: _Option, others: Mapping[str, list[_Option]]) -> bool:
    routes = cluster.surveys[node].routes
    return all(
        any(route_to(routes, str(theirs.address.ip)) == option.nic.name for theirs in own)
        for other, own in others.items()
        if other != node
    )


def _no_option(cluster: Cluster, node: str) -> Finding:
    settings = cluster.settings[node]
    nics = cluster.surveys[node].interfaces
    seen = "; ".join(
        f"{nic.name} ({', '.join(nic.addresses) or 'no address'}{'' if nic.up else ', down'})"
        for nic in nics
        if nic.name != "lo"
    )
    wanted = "no NIC" + (f" named {settings.interface}" if settings.interface else "")
    wanted += f" that is up with an address{f' in {settings.network}' if settings.network else ''}"
    fix = "Correct allready_interface or allready_network, or bring that NIC up."
    return Finding("wrong-interface", "error", [node], f"{node} has {wanted}. It has: {seen or 'none'}.", fix)


def _no_common_network(options: dict[str, list[_Option]]) -> Finding:
    members = Counter(net for own in options.values() for net in {option.address.network for option in own})
    usual, count = members.most_common(1)[0]
    outside = [node for node, own in options.items() if all(option.address.network != usual for option in own)]
    at_fault = outside if count > len(options) / 2 else list(options)
    seen = "; ".join(f"{node}: {', '.join(f'{o.address} on {o.nic.name}' for o in options[node])}" for node in at_fault)
    evidence = f"The nodes share no subnet, and their routes do not join them. {seen}."
    fix = f"Give every node an address in {usual}, or add routes between the subnets; check allready_interface."
    return Finding("wrong-interface", "error", at_fault, evidence, fix)
