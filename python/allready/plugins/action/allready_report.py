"""Writes the report page from the stored runs. Touches no node."""

from pathlib import Path

from allready.bench import history
from allready.model.errors import InputError
from allready.model.findings import Outcome
from allready.plugins.step import Play, Step
from allready.report import page


class ActionModule(Step):
    def step(self, play: Play) -> object:
        stored, damaged = history.load()
        records = history.of_inventory(stored, play.identities())
        if not records:
            raise InputError("No benchmark of this cluster is stored on this machine.", "First run: allready bench")
        target = Path(play.request.output or "").expanduser()
        try:
            target.write_text(page.render(records), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{target} cannot be written: {error.strerror}.", "Name another file with -o.") from None
        return Outcome(damaged, {"file": str(target)}, [f"Wrote {target}, about job {records[-1].id}."])
