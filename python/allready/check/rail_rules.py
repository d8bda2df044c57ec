"""What the probes saw on the cables and the further rails, and cables that nobody uses."""

from allready.check.evidence import Evidence
from allready.model.findings import Finding
from allready.network import fabric, nccl, rails
from allready.readiness import rail_rules

_STALLED = "Small packets pass on {}, but full-size ones vanish."


def blocked(seen: Evidence) -> list[Finding]:
    """These would hang a job."""
    results = {(node, to): how for node, own in seen.observed.items() for to, how in own.rails.items() if how != "ok"}
    found = []
    for cable in seen.cluster.cables:
        failed = [results.pop((near.node, far.ip), None) for near, far in (cable.ends, cable.ends[::-1])]
        if "stalled" in failed:
            found.append(
                Finding("mtu-mismatch", "error", sorted(cable.nodes), _STALLED.format(cable), "allready provision")
            )
        elif any(failed):
            evidence = f"Nothing gets through {cable}, though both ports have a link: it may have been swapped."
            fix = "Plug it back as it was, or run `allready provision`, which finds the cables anew."
            found.append(Finding("cabling", "error", sorted(cable.nodes), evidence, fix))
    owners = (
        {address: node for node, own in rails.calls(seen.cluster, seen.links).items() for address in own}
        if results
        else {}
    )
    for (node, to), how in results.items():
        way, ends = f"the rail from {node} to {owners.get(to)} at {to}", sorted({node, owners.get(to, node)})
        fix = "Run `allready provision`. To keep to one network, name it in allready_network and provision."
        if how == "stalled":
            found.append(Finding("mtu-mismatch", "error", ends, _STALLED.format(way), fix))
        else:
            found.append(Finding("port-blocked", "error", ends, f"Nothing gets through {way} ({how}).", fix))
    return found


def shared_subnets(seen: Evidence) -> list[Finding]:
    cluster, found = seen.cluster, []
    for node, link in seen.links.items():
        carriers = {link.interface, *(port.nic or "" for port in nccl.candidates(cluster, node) if port.ethernet)}
        carriers |= {end.port for cable in cluster.cables for end in cable.ends if end.node == node}
        found += rail_rules.shared_subnets(cluster, node, carriers)
    return found


def unused_cables(seen: Evidence) -> list[Finding]:
    """Without root there is no telling where a port leads, only that it has a link."""
    cluster, idle = seen.cluster, {}
    if cluster.cables or cluster.shared.cables == "auto" or nccl.rdma_ports(cluster, cluster.reached):
        return []
    for node, link in seen.links.items():
        survey = cluster.surveys[node]
        for nic in (nic for nic in survey.interfaces if nic.up and fabric.is_spare(survey, nic)):
            faster = (nic.speed or 0) > (link.speed or 0) or not (nic.speed or link.speed)
            if faster and all(address.startswith("169.254.") for address in nic.given_addresses):
                idle[node] = f"{nic.name} of {node}" + f" ({(nic.speed or 0) / 1000:g} Gbit/s)" * bool(nic.speed)
    evidence = f"These ports have a link, and no job uses them: {', '.join(list(idle.values())[:8])}."
    fix = "If they are cabled to each other, set allready_cables=auto, and provision."
    return [Finding("cabling", "warning", list(idle), evidence, fix)] if len(idle) > 1 else []
