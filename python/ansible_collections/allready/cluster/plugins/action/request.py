"""The first task of every role. It alone can be loaded without the package, in order to say so."""

from typing import Any

from ansible.plugins.action import ActionBase

try:
    from allready.ansible.intake import Intake
except ImportError:

    class Intake(ActionBase):  # type: ignore[no-redef]
        def run(self, tmp: object = None, task_vars: object = None) -> dict[str, Any]:
            advice = "Run `make setup`, then use .venv/bin/ansible-playbook, or first: . .venv/bin/activate"
            return {"failed": True, "msg": f"This ansible-playbook cannot import allready. {advice}"}


class ActionModule(Intake):
    pass
