"""Getting a job's own packages ready for one node, which builds those that the controller cannot."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible import constants

from allready.ansible.following import JobStep
from allready.ansible.holding import call, held
from allready.ansible.remote import HOURS
from allready.ansible.step import PerNode, cluster_of, say
from allready.config.scope import Scope
from allready.jobs.schedulers import site_slurm
from allready.model import runtime
from allready.node.run import building, installed
from allready.node.run.depot import stock
from allready.node.survey import Survey
from allready.node.system import NodeError
from allready.workloads import packages
from allready.workloads.packages import Packages

_COMPILING_MINUTES = 120


class ActionModule(JobStep):
    tolerant = True

    def act(self, scope: Scope, surveys: PerNode[Survey]) -> Packages | None:
        cluster = cluster_of(scope, surveys)
        if not scope.request.with_packages or cluster.down:
            return None
        python, container = runtime.python(cluster, self.node), runtime.container(cluster, self.node)

        def compile_here(archive: Path, system: dict[str, Any], to: Path) -> Path:
            backend = system.get("build-backend", "setuptools.build_meta:__legacy__"), system.get("backend-path", [])
            directory = self.call(60, building.begin, scope.at_a_site)
            try:
                self.upload(str(archive), f"{directory}/all.tar")
                work = (directory, python, container, *backend, packages.capabilities(cluster))
                if scope.at_a_site:  # a login node is no place to compile
                    batch = site_slurm.for_a_trial(cluster, replace(scope.request, nodes=1), 1, _COMPILING_MINUTES)
                    with held(self, cluster, batch, "compiling a package") as hold:
                        wheel = hold.first(_COMPILING_MINUTES * 60, call(building.build, *work))
                else:
                    wheel = self.call(HOURS, building.build, *work)
                self.download(wheel, str(to / os.path.basename(wheel)))
                return to / os.path.basename(wheel)
            finally:
                with contextlib.suppress(NodeError):
                    self.call(600, building.end, directory, container)

        base = self.call(3700, installed.installed, python, container, scope.request.job_torch == "own")
        work = Path(constants.DEFAULT_LOCAL_TMP)
        found = packages.for_node(self.node, base, cluster, scope.request, compile_here, work, say)
        if not found.refused:
            found.depot = self.call(600, stock.holder_of, runtime.depot(cluster), found.listing)
        return found
