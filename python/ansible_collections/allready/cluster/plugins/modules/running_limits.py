from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node import system
from ..module_utils.node.rpc import protocol
from ..module_utils.node.setup import limits

DOCUMENTATION = """
module: running_limits
short_description: Give new limits to what already runs
description: It raises the limits of the users' systemd and the listen backlog, and restarts nobody's services.
options:
  memlock: {type: int, required: true, description: Bytes; -1 for no limit.}
  open_files: {type: int, required: true, description: The hard limit.}
  backlog: {type: int, required: true, description: The least net.core.somaxconn.}
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    if not module.check_mode:
        system.run(
            "systemctl", "kill", "--signal=HUP", "--kill-who=main", "systemd-logind"
        )  # it reads its settings again
    return {"changed": bool(limits.raise_running(**module.params, dry=module.check_mode))}


if __name__ == "__main__":
    protocol.answer_module(
        AnsibleModule(
            {name: {"type": "int", "required": True} for name in ("memlock", "open_files", "backlog")},
            supports_check_mode=True,
        ),
        act,
    )
