"""All that the rules have to go on."""

from dataclasses import dataclass, field

from allready.model.cluster import Cluster
from allready.model.findings import Finding
from allready.network.fabric import Link
from allready.node.run.probe.observations import Observed


@dataclass
class Evidence:
    cluster: Cluster
    links: dict[str, Link]
    observed: dict[str, Observed]
    findings: list[Finding] = field(default_factory=list)
    """So far: about nodes that have no link or whose probe failed, and then from each rule in turn."""

    @property
    def verbs(self) -> dict[str, bool]:
        return {node: own.resources.verbs for node, own in self.observed.items()}
