"""What a benchmark can say of single rails, and of GPUDirect."""

from dataclasses import dataclass

from allready.bench.speed import mbit
from allready.model.cluster import Cluster
from allready.model.findings import Finding
from allready.network import nccl, rails
from allready.network.fabric import Link
from allready.node.facts.gpu import devices
from allready.node.facts.gpu.smi import Card

_STANDS_OUT = 0.7


@dataclass(frozen=True)
class Trial:
    """One rail alone, between two nodes."""

    nodes: tuple[str, str]
    ports: tuple[str, str]
    busbw: float | None


def each(cluster: Cluster, links: dict[str, Link]) -> dict[str, dict[str, dict[str, str]]]:
    """By node and rail: the variables that keep a run to that rail. Empty unless all have the same several."""
    rdma = nccl.rdma_ports(cluster, list(links)) if all(map(cluster.cards, links)) else {}
    order: dict[tuple[str, str | None], int] = {
        (end.node, end.port): n for n, cable in enumerate(cluster.cables) for end in cable.ends
    }
    found = {
        node: {
            port.name: {"NCCL_IB_HCA": f"={port.name}"}
            for port in sorted(rdma[node], key=lambda port: order.get((node, port.nic), 0))
        }
        if rdma
        else {
            own.interface: {"NCCL_SOCKET_IFNAME": f"={own.interface}", "GLOO_SOCKET_IFNAME": own.interface}
            for own in nics
        }
        for node, nics in rails.for_tensors(cluster, links).items()
    }
    counts = set(map(len, found.values()))
    return found if len(counts) == 1 and counts != {1} and not nccl.is_ring(cluster, rdma) else {}


def gpus_beside(cluster: Cluster, node: str, ports: list[str], cards: list[Card]) -> list[int]:
    """For each rail, the place in `cards` of its nearest GPU. GPUDirect reaches no further than a PCIe switch."""
    survey, found = cluster.surveys[node], list[int]()
    buses = {port.name: port.bus for port in survey.rdma}

    def distance(card: Card, bus: str | None) -> tuple[int, int]:
        if not bus or not {bus, card.bus} <= survey.slots.keys():
            return 0, 0
        shared = set(survey.slots[bus].path) & set(survey.slots[card.bus].path)
        # Each processor has a range of bus numbers of its own.
        return -len(shared), 0 if shared else abs(_bus_number(bus) - _bus_number(card.bus))

    for port in ports:
        ranking = [(distance(card, buses.get(port)), found.count(place), place) for place, card in enumerate(cards)]
        found.append(min(ranking)[-1] if cards else 0)
    return found


def _bus_number(bus: str) -> int:
    return int("".join(bus.split(":")[:2]), 16)


def judge(trials: list[Trial], floor: float) -> list[Finding]:
    """A port that is slow with two partners is at fault itself. Otherwise both ends are named."""
    best = max((trial.busbw or 0 for trial in trials), default=0)
    slow = [trial for trial in trials if (trial.busbw or 0) < min(floor, best * _STANDS_OUT)]
    ends = {trial: set(zip(trial.nodes, trial.ports, strict=True)) for trial in trials}
    found: dict[tuple[tuple[str, str], ...], Trial] = {}
    for trial in slow:
        tried = {end: [other for other in trials if end in ends[other]] for end in ends[trial]}
        guilty = {end for end, own in tried.items() if len(own) > 1 and all(other in slow for other in own)}
        found.setdefault(tuple(sorted(guilty or ends[trial])), trial)
    return [
        Finding(
            "slow-link",
            "error",
            [node for node, _ in named],
            f"The rail at {' and '.join(f'{port} of {node}' for node, port in named)} alone "
            f"{f'gives {mbit(trial.busbw)}' if trial.busbw else 'fails'}, where other rails reach {mbit(best)}.",
            "Reseat or replace its cable, and try another switch port. `allready check` reads its PCIe lanes.",
        )
        for named, trial in found.items()
    ]


def gpudirect(cluster: Cluster, used: list[str]) -> tuple[str, list[Finding]]:
    """For a run over RDMA. `used` are the nodes on which NCCL said that it did."""
    lacks = {node: _lack(cluster, node) for node in cluster.selected if node not in used}
    evidence = "NCCL did not use GPUDirect RDMA there, so data takes a detour through the host's memory: {}."
    found = [
        Finding("rdma-config", "warning", [n], evidence.format(why), fix) for n, (why, fix) in lacks.items() if fix
    ]
    whys = "; ".join(dict.fromkeys(why for why, _ in lacks.values()))
    return f"GPUDirect RDMA was not used on {', '.join(lacks)}: {whys}." if lacks else "GPUDirect RDMA was used.", found


def _lack(cluster: Cluster, node: str) -> tuple[str, str]:
    survey = cluster.surveys[node]
    if any(map(devices.is_gb10, cluster.devices(node))) or any("GeForce" in card.name for card in cluster.cards(node)):
        return "these GPUs do not offer it", ""
    if not survey.peer_memory and survey.gpus.modules != "open":
        fix = "There: sudo modprobe nvidia-peermem, which needs NVIDIA's network drivers. Or move to the open modules."
        return "it has neither nvidia-peermem nor the open kernel modules", fix
    fix = "See `nvidia-smi topo -m` there. Put each NIC on its GPU's PCIe switch, or try --env NCCL_NET_GDR_LEVEL=SYS."
    return "the driver offers it, so the NICs probably lie too far from the GPUs", fix
