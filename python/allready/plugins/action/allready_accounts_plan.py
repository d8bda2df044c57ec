"""Plans the members' accounts on every node."""

from allready.model.errors import Refusal
from allready.plugins.step import Play, Step
from allready.provision import accounts


class ActionModule(Step):
    def step(self, play: Play) -> object:
        cluster = play.cluster()
        if not cluster.reached:
            raise Refusal(*cluster.down)
        changes, uids = accounts.plan(cluster)
        return {"nodes": changes, "uids": uids, "down": cluster.down}
