"""Plans the probes. Before a job, first refuses whatever the surveys alone rule out."""

from allready.check import plan
from allready.jobs import plan as jobs
from allready.model.errors import Refusal
from allready.model.findings import Finding
from allready.network import fabric
from allready.plugins.step import Play, Step


class ActionModule(Step):
    def step(self, play: Play) -> object:
        cluster, request = play.cluster(), play.request
        findings: list[Finding] = []
        if self._task.args["before_job"]:
            links, depth = jobs.place(cluster, request).links, "fast"
        else:
            depth = "network" if request.network_only else "full"
            try:
                links, findings = fabric.choose(cluster)
            except Refusal as refusal:
                links, findings = {}, refusal.findings
        return {"links": links, "findings": findings, "briefs": plan.briefs(cluster, links, depth)}
