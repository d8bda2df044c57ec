"""Machines that remember another cluster. They take this one's torch, and never the other way round."""

from dataclasses import replace

from allready.model.cluster import Cluster
from allready.model.errors import Refusal
from allready.model.findings import Finding
from allready.model.state import Memory, State


def findings(cluster: Cluster) -> list[Finding]:
    """Refuses where it is not plain who joins whom, and the answer would change someone's torch."""
    found = []
    for other in cluster.memories[1:]:
        home = cluster.memories[0]
        (whole, count), (other_whole, other_count) = cluster.fit(home), cluster.fit(other)
        plain = not other_whole and (count > other_count or (whole and count == other_count))
        if not plain and not cluster.shared.torch and _torch(home) != _torch(other):
            sides = " and ".join(f"{', '.join(side.holders)} with {_torch(side)}" for side in (home, other))
            fix = "Say which they shall all have: set allready_torch in the inventory."
            raise Refusal(Finding("version-skew", "error", other.holders, f"These were two clusters: {sides}.", fix))
        if touched := [node for node in other.holders if node in cluster.selected]:
            evidence = f"It was in another cluster, with {_torch(other)}. It takes this one's peers and torch."
            fix = "Take it out of the other cluster's inventory, or that one will claim it back."
            found.append(Finding("version-skew", "warning", touched, evidence, fix))
    return found


def inherited(cluster: Cluster) -> State:
    """A few machines that start a cluster of their own keep their torch, but not the identity of the one they left."""
    stayed = cluster.fit(cluster.memories[0])[1] if cluster.memories else 0
    return cluster.state if 2 * stayed > len(cluster.state.peers) else replace(cluster.state, identity="")


def _torch(memory: Memory) -> str:
    stack = memory.state.stack
    return f"torch {stack.torch}+{stack.variant}" if stack else "no torch of allready's"
