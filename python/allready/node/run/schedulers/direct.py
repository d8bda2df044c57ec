"""A supervisor on each node, as a unit of the user's systemd. The supervisors take turns among themselves."""

from __future__ import annotations

import os
import time
from typing import Any

from ...rpc.protocol import load
from ...system import NodeError, read, read_json
from .. import part, units
from ..records import Ending, Job
from ..reports import Report
from ..watch import inspection
from ..watch.inspection import Inspection


class Direct:
    runs_here = True
    is_submitted_last = False
    pause_seconds = 0.05
    stop_file = part.STOP

    def prepare(self, job: Job, directory: str) -> None:
        """It needs nothing more."""

    def start(self, job: Job, directory: str) -> bool:
        is_kept = units.start(job.unit, "supervise", directory, "sweep", job.grace_seconds + 20, job.max_restarts > 0)
        deadline = time.monotonic() + 30
        while not os.path.exists(f"{directory}/status.json"):
            if time.monotonic() > deadline:
                raise NodeError(f"The job's supervisor did not start. {read(f'{directory}/supervise.log')[-500:]}")
            time.sleep(0.02)
        return is_kept

    def submit(self, job: Job) -> None:
        """Starting it was all."""

    def await_start(self, directory: str, seconds: float) -> Report | None:
        deadline = time.monotonic() + seconds
        while True:
            is_running = self.running(directory)
            status = read_json(f"{directory}/status.json")
            if "gpus" in status:
                return None
            if not is_running:
                return self.report(directory)
            if status.get("waiting_for") or time.monotonic() > deadline:
                return Report(waiting_for=status.get("waiting_for") or "its other nodes")
            time.sleep(0.02)

    def drop_if_passed_over(self, directory: str) -> bool:
        return False

    def is_this_machines(self, directory: str) -> bool:
        return part.is_this_machines(directory)

    def running(self, directory: str) -> bool:
        return part.running(directory)

    def is_queued(self, directory: str) -> bool:
        return False  # while it waits, its supervisor gives signs of life

    def waiting_for(self, directory: str) -> str:
        return str(read_json(f"{directory}/status.json").get("waiting_for", ""))

    def remark(self, directory: str) -> str:
        return ""

    def doubt(self, directory: str) -> str:
        return ""

    def nodes(self, directory: str, record: dict[str, Any]) -> list[str]:
        return list(record["nodes"])

    def parts(self, directory: str) -> list[str]:
        return [directory]

    def log_names(self, directory: str) -> list[str]:
        return part.log_names(directory, "")

    def inspect(self, directory: str, node: str) -> Inspection:
        return inspection.of_a_part(directory, node, self.running(directory))

    def enter_for_a_shell(self, directory: str) -> None:
        """It runs here."""

    def enter_for_a_tunnel(self, directory: str, port: str) -> None:
        """It runs here."""

    def enter_for_an_editor(self, directory: str, keys: str) -> None:
        """It runs here."""

    def ask_to_stop(self, directory: str, grace: int | None, by: str) -> None:
        part.ask_to_stop(directory, grace, by)

    def ending(self, directory: str) -> Ending | None:
        ending = read_json(f"{directory}/status.json").get("ending")
        return load(Ending, ending) if ending else None

    def report(self, directory: str) -> Report:
        return part.report(directory, self.log_names(directory))
