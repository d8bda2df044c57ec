"""What NCCL, Gloo and TensorPipe are told about the network."""

from allready.model.cluster import Cluster
from allready.network.fabric import Link
from allready.node import blocks
from allready.node.rdma import Port
from allready.stack.catalogue import numbers

CONFIG = "/etc/nccl.conf"
_ROCE_LEAST_MBIT = 25_000


def candidates(cluster: Cluster, node: str) -> list[Port]:
    """Many ordinary NICs can speak RoCE, on networks that were never set up for it: take only fast ones unasked."""
    mode = cluster.settings[node].rdma
    least = {"auto": _ROCE_LEAST_MBIT, "any": 0}.get(mode)
    return [p for p in cluster.surveys[node].rdma if least is not None and (not p.ethernet or (p.speed or 0) >= least)]


def rdma_ports(cluster: Cluster, nodes: list[str]) -> dict[str, list[Port]]:
    """The ports to use, where every node has some of one kind. InfiniBand comes before RoCE."""
    for ethernet in (False, True):
        usable = {
            node: [
                port
                for port in candidates(cluster, node)
                if port.active and port.ethernet == ethernet and (port.gid_index is not None or not ethernet)
            ]
            for node in nodes
        }
        if all(usable.values()):
            return {
                node: [p for p in own if p.speed == max(q.speed or 0 for q in own)] or own
                for node, own in usable.items()
            }
    return {}


def variables(cluster: Cluster, nodes: list[str], links: dict[str, Link]) -> dict[str, dict[str, str]]:
    rdma, found = rdma_ports(cluster, nodes), {}
    for node in nodes:
        link, survey = links[node], cluster.surveys[node]
        env = found[node] = {
            # Without the =, NCCL takes a prefix, and eth1 also matches eth10. Gloo takes plain names only.
            "NCCL_SOCKET_IFNAME": f"={link.interface}",
            "NCCL_SOCKET_FAMILY": "AF_INET6" if ":" in link.address else "AF_INET",
            "GLOO_SOCKET_IFNAME": link.interface,
            "TP_SOCKET_IFNAME": link.interface,
        }
        # NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
        if any(other != node and cluster.surveys[other].machine == survey.machine for other in nodes):
            env["NCCL_HOSTID"] = node
        if rdma:
            env["NCCL_IB_HCA"] = "=" + ",".join(f"{port.device}:{port.number}" for port in rdma[node])
            # From torch 2.5, NCCL finds the entry by itself.
            if rdma[node][0].ethernet and numbers(survey.environment.torch or "9")[:2] < (2, 5):
                env["NCCL_IB_GID_INDEX"] = str(rdma[node][0].gid_index)
        elif survey.rdma:
            env["NCCL_IB_DISABLE"] = "1"  # all nodes must agree on the transport
    return found


def config(current: str, env: dict[str, str]) -> str:
    """/etc/nccl.conf with a block for hand-typed jobs. The administrator's own lines come first, and win."""
    lines = blocks.split(current)[0]
    theirs = {line.partition("=")[0].strip() for line in lines}
    # A job on some of the nodes may have RDMA where the whole cluster has not.
    for_one_job = ("NCCL_IB_DISABLE", "NCCL_HOSTID")
    wanted = {name: value for name, value in env.items() if name.startswith("NCCL_") and name not in for_one_job}
    return blocks.join(lines, [f"{name}={value}" for name, value in wanted.items() if name not in theirs])
