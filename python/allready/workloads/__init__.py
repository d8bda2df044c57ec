"""What a job runs, and how its result is judged. Each workload is one module here, and is found by itself."""

import importlib
import pkgutil

from allready.config.request import Request
from allready.workloads.base import Workload

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
ALL: dict[str, Workload] = {own.WORKLOAD.name: own.WORKLOAD for own in _MODULES if hasattr(own, "WORKLOAD")}


def asked_for(request: Request) -> Workload:
    return next((workload for workload in ALL.values() if workload.is_asked_for(request)), ALL["bench"])
