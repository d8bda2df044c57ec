from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node import survey  # noqa: F401

# Ansible sends along only what is imported.
from ..module_utils.node.facts import environment  # noqa: F401
from ..module_utils.node.rpc import protocol
from ..module_utils.node.run import intervention  # noqa: F401
from ..module_utils.node.setup import files, images, login, packages  # noqa: F401
from ..module_utils.node.setup.cables import discovery  # noqa: F401

DOCUMENTATION = """
module: call
short_description: Run one of allready's functions on the node
description: The action plugins use this where they must be root, or have Ansible find a Python.
options:
  function: {type: str, required: true, description: "The function, as MODULE:NAME."}
  arguments: {type: dict, required: true, description: Its arguments by name.}
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    return {"value": protocol.call(**module.params)}


if __name__ == "__main__":
    protocol.answer_module(
        AnsibleModule(
            {"function": {"required": True}, "arguments": {"type": "dict", "required": True}}, supports_check_mode=True
        ),
        act,
    )
