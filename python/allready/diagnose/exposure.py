"""Who but its owner could reach a job's ports, and so run code as them."""

from allready.model.cluster import Cluster
from allready.model.findings import Finding


def of_jobs(cluster: Cluster, node: str) -> list[Finding]:
    """For a node that does not guard them."""
    survey = cluster.surveys[node]
    evidence = "Other users can reach a job's ports there, and so can strangers unless a firewall refuses them."
    if cluster.settings[node].firewall == "off":
        fix = "Set allready_firewall to auto, and provision."
    elif survey.state and not survey.linger:
        fix = "Run there: sudo loginctl enable-linger $USER"
    else:
        fix = "Run `allready provision`. Guarding them takes nftables, systemd with cgroup v2, and Linux 5.13 or later."
    return [Finding("port-exposed", "warning", [node], evidence, fix)]


def through_peers(cluster: Cluster) -> list[Finding]:
    found, peers = [], cluster.state.peers
    if (silent := [node for node, peer in peers.items() if not peer.vouches]) and len(silent) < len(peers):
        evidence = "It does not tell the other nodes which user is calling, so its users can reach anyone's jobs there."
        found.append(Finding("port-exposed", "warning", silent, evidence, "Give it nftables, and provision all nodes."))
    if trusting := [node for node in cluster.reached if not cluster.settings[node].vouching]:
        evidence = "allready_vouching is false, so any user of another node can reach a job's ports there."
        found.append(Finding("port-exposed", "warning", trusting, evidence, "Set it to true if your network allows."))
    return found
