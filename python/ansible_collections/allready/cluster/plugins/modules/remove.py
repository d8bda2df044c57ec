from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.rpc import protocol
from ..module_utils.node.run import intervention
from ..module_utils.node.setup import removal

DOCUMENTATION = """
module: remove
short_description: Take everything of allready's off a node
description: Drivers, system packages and people's files stay.
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    if (present := removal.present()) and not module.check_mode:
        intervention.stop_all()
        removal.remove()
    return {"changed": present}


if __name__ == "__main__":
    protocol.answer_module(AnsibleModule({}, supports_check_mode=True), act)
