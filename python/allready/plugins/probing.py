"""The probes' results, gathered from the play."""

from allready.check.evidence import Evidence
from allready.model.codec import typed
from allready.model.findings import Finding
from allready.network.fabric import Link
from allready.node.probe.observations import Observed
from allready.plugins.step import Play
from allready.readiness import access


def gather(play: Play) -> Evidence:
    probing = Evidence(play.cluster(), play.shared("cluster_probes", "links", dict[str, Link]), {})
    probing.findings = play.shared("cluster_probes", "findings", list[Finding])
    for node in play.variables["cluster_probes"]["briefs"]:
        result = play.result(node, "cluster_observed") or play.result(node, "cluster_listening") or {}
        if "observed" in result:
            probing.observed[node] = typed(result["observed"], Observed)
        else:
            probing.findings.append(access.no_answer(node, str(result.get("error", "it dropped out of the play"))))
    return probing
