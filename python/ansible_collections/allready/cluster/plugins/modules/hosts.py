from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.rpc import protocol
from ..module_utils.node.setup import hosts

DOCUMENTATION = """
module: hosts
short_description: Keep allready's block in /etc/hosts
description: Other lines that give these names another address are switched off, and can be put back.
options:
  lines: {type: list, elements: dict, required: true, description: Each peer's address and names. None undoes it all.}
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    before = hosts.load()
    after = hosts.render(before, [hosts.HostLine(**line) for line in module.params["lines"]])
    if after != before and not module.check_mode:
        hosts.save(after)
    return {"changed": after != before, "diff": protocol.diff(hosts.PATH, before.splitlines(), after.splitlines())}


if __name__ == "__main__":
    protocol.answer_module(
        AnsibleModule({"lines": {"type": "list", "elements": "dict", "required": True}}, supports_check_mode=True), act
    )
