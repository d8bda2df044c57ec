"""Sends a node the wheels that it lacks, and has the module of this name build the environment."""

from allready.model.codec import typed
from allready.plugins.remote import NodeStep
from allready.plugins.step import Play
from allready.provision.environments import EnvironmentStep
from allready.wheels import cache


class ActionModule(NodeStep):
    def step(self, play: Play) -> object:
        wanted = typed(self._task.args["environment"], EnvironmentStep)
        diff = {"before": "", "after": "\n".join(wanted.pins) + "\n", "after_header": "/opt/allready/env"}
        if self._task.check_mode or not wanted.installer:
            return {"changed": True, "diff": diff}
        missing = self.module(play, "allready_environment", environment=wanted)["missing"]
        files = [str(cache.stored(wheel)) for wheel in (*wanted.wheels, wanted.installer) if wheel.file in missing]
        with self.inbox(files) as inbox:
            self.module(play, "allready_environment", environment=wanted, inbox=inbox)
        return {"changed": True, "diff": diff, "sent": missing}
