from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.rpc import protocol
from ..module_utils.node.setup import packages
from ..module_utils.node.setup.packages.model import Order, Repositories

DOCUMENTATION = """
module: packages
short_description: Install system packages at exact versions, or hold a driver
description: Unlike the apt and dnf modules, it can use repositories that exist only during the call.
options:
  repositories: {type: dict, required: true, description: The package manager and the further repositories.}
  order: {type: dict, description: What to install and to remove in one transaction.}
  hold: {type: str, description: The driver version whose packages are to be held.}
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    repositories = protocol.load(Repositories, module.params["repositories"])
    going: list[str] = []
    if driver := module.params["hold"]:
        coming = [f"{name} (held)" for name in packages.hold(repositories, driver, module.check_mode)]
    else:
        going, coming = packages.fulfil(repositories, Order(**module.params["order"]), module.check_mode)
    return {"changed": bool(going or coming), "diff": protocol.diff("packages", going, coming)}


if __name__ == "__main__":
    protocol.answer_module(
        AnsibleModule(
            {"repositories": {"type": "dict", "required": True}, "order": {"type": "dict"}, "hold": {}},
            supports_check_mode=True,
        ),
        act,
    )
