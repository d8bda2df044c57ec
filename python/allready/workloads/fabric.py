"""The sweep with one rank a node: with several, the bus bandwidth can exceed the NIC's rate."""

from dataclasses import replace

from allready.config.request import Request
from allready.workloads.sweep import Sweep


class Fabric(Sweep):
    name = "fabric"
    remark = ", one a node"

    def amended(self, request: Request) -> Request:
        return replace(request, nproc_per_node=(1,))


WORKLOAD = Fabric()
