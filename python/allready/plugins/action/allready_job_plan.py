"""Plans a job on the selected nodes: the user's script, the benchmark, or what an earlier verdict asked for next."""

from dataclasses import replace
from pathlib import Path

from ansible import constants

from allready.bench import plan as bench
from allready.check import rpc
from allready.jobs import plan
from allready.model.findings import Outcome
from allready.plugins import probing
from allready.plugins.step import Play, Step, say
from allready.report import text
from allready.runner import channel
from allready.transfer import project


class ActionModule(Step):
    def step(self, play: Play) -> object:
        cluster, request, packed = play.cluster(), play.request, None
        kind = play.variables.get("cluster_verdict", {}).get("next") or ("script" if request.script else "bench")
        if kind not in ("script", "bench"):
            request = replace(request, nproc_per_node=(1,), share_gpus=request.share_gpus or kind == "rpc")
        probed = "briefs" in play.variables.get("cluster_probes", {})
        placement = plan.place(cluster, request, probing.gather(play).verbs if probed else None)
        if kind == "script":
            found = project.locate(request)
            packed = None if request.shared else str(project.pack(found, Path(constants.DEFAULT_LOCAL_TMP)))
            program = plan.Program(kind, {node: list(found.command) for node in cluster.selected}, None, found.workdir)
        else:
            program = rpc.program(cluster) if kind == "rpc" else bench.program(kind, cluster, request, placement)
        jobs = plan.jobs(cluster, request, placement, program)
        identity = jobs[cluster.selected[0]].id
        purpose = {"fabric": ", one a node", "pairs": ", in pairs", "rpc": ", for RPC"}.get(kind, "")
        say(f"Job {identity}: {placement.world_size} ranks on {', '.join(cluster.selected)}{purpose}")
        if kind == "script" and placement.findings:  # the verdict may be weeks away
            say(text.render(Outcome(placement.findings)))
        if not channel.send("job", identity):
            # Ansible runs no task after Ctrl-C, so say this first.
            say(f"To stop it, with the same inventory: ansible-playbook playbooks/stop.yml -e job={identity}")
        return {"jobs": jobs, "project": packed, "findings": placement.findings, "keep_days": cluster.shared.keep_days}
