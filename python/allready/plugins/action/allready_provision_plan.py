"""Plans the changes for all nodes, and fetches the wheels that they will need."""

from allready.model.codec import typed
from allready.node.packages.model import Supply
from allready.plugins.step import Play, Step, say
from allready.provision import plan
from allready.wheels.cache import WheelCache


class ActionModule(Step):
    def step(self, play: Play) -> object:
        cluster = play.cluster()
        supplies = {}
        for node in cluster.reached:
            if answer := play.result(node, "cluster_supply"):
                supplies[node] = typed(
                    answer.get("supply") or {"problems": [str(answer.get("msg"))], "failed": True}, Supply
                )
        house = WheelCache(cluster.shared.torch_index, cluster.shared.packages, say, dry=self._task.check_mode)
        return plan.make(cluster, supplies, house, play.request.network_only)
