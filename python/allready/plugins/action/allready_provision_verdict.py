"""Sums provisioning up, and fails the play if any node is not ready."""

from allready.model.codec import typed
from allready.node.survey import machine_identity
from allready.plugins.step import Play, Step
from allready.provision import images, verdict
from allready.provision.plan import Plan


class ActionModule(Step):
    def step(self, play: Play) -> object:
        plan = typed(play.variables["cluster_plan"], Plan)
        finished = list(play.variables["ansible_play_hosts"])
        cluster = play.cluster()
        plan.findings += images.gaps(cluster, play.variables.get("container_image_made", {}).get("lacks") or [])
        return verdict.outcome(cluster, plan, finished, self._task.check_mode, machine_identity())
