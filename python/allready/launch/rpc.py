"""`check --rpc`: a round trip between all pairs, which tells a broken network from a slow program."""

from allready.jobs import plan, verdict
from allready.model.cluster import Cluster
from allready.model.findings import Finding, Outcome, merged
from allready.node.run.records import Report

_SECONDS = 10


def program(cluster: Cluster) -> plan.Program:
    patience = plan.join_seconds(cluster)
    command = ["../rpc_pairs.py", str(_SECONDS), str(patience)]
    return plan.Program("rpc", dict.fromkeys(cluster.selected, command), deadline=3 * patience)


def judge(nodes: list[str], reports: dict[str, Report], unreached: list[Finding], so_far: Outcome) -> Outcome:
    findings = []
    for node, report in reports.items():
        for result in report.results:
            for peer, error in result["failures"].items():
                evidence = f"An RPC from {node} to {nodes[int(peer)]} failed: {error}"
                fix = "The network is at fault, not your program: TensorPipe needs the high ports open both ways."
                findings.append(Finding("rpc-timeout", "error", [node, nodes[int(peer)]], evidence, fix))
    findings = findings or verdict.judge(reports, unreached)
    passed = ["RPC works between all pairs, so an RPC time-out in a job comes from its program."]
    return Outcome(merged(findings + so_far.findings), so_far.data, so_far.summary + ([] if findings else passed))
