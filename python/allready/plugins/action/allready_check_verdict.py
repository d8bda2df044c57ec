"""Turns the probes' observations into findings. Before a job, it speaks only to refuse."""

from allready.check import verdict
from allready.plugins import probing
from allready.plugins.step import Play, Step


class ActionModule(Step):
    def step(self, play: Play) -> object:
        seen = probing.gather(play)
        if self._task.args["before_job"]:
            outcome = verdict.before_a_job(seen)
            return {} if outcome.ok else outcome
        outcome = verdict.outcome(seen, play.request.network_only)
        if play.request.rpc and outcome.ok:
            return {"next": "rpc", "so_far": outcome}
        if play.request.rpc:
            outcome.data["unchecked"].append("RPC, because of the errors above")
        return verdict.concluded(outcome, len(seen.observed))
