"""One of the three requests to this node's probe. A failure is a result: the check goes on without the node."""

from allready.plugins.remote import NoAnswer, NodeStep
from allready.plugins.step import Play


class ActionModule(NodeStep):
    def step(self, play: Play) -> object:
        request, brief = self._task.args["request"], play.variables["cluster_probes"]["briefs"][play.node]
        try:
            if request == "listen":
                # A user's first container may have to load the image.
                patience = 3700 if brief["container"] else 40
                return self.call(play, "probe.control:listen", patience, archive=None, brief=brief)
            directory = play.variables["cluster_listening"]["directory"]
            if request == "close":
                return self.call(play, "probe.control:close", 15, directory=directory)
            peers = {name: peer for name, peer in play.variables["cluster_peers"]["peers"].items() if name != play.node}
            seconds = 20 + brief["seconds"] * (1 + len(peers) // 64) + brief["torch_seconds"]
            found = self.call(
                play, "probe.control:observe", seconds + 10, directory=directory, peers=peers, seconds=seconds
            )
        except NoAnswer as error:
            return {"error": str(error)}
        return {"observed": found}
