from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.rpc import protocol
from ..module_utils.node.setup.firewall import reconcile
from ..module_utils.node.setup.firewall.policy import Policy

DOCUMENTATION = """
module: firewall
short_description: Open a job's ports to the peers, in whichever firewall is active
description: It knows ufw, firewalld, nftables and iptables, and touches no rule but allready's own.
options:
  policy: {type: dict, required: true, description: "The peers and ports. With no peers, allready's rules go."}
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    changes = reconcile.bring_about(Policy(**module.params["policy"]), module.check_mode)
    return {"changed": bool(changes), "diff": [protocol.diff(c.firewall, c.before, c.after) for c in changes]}


if __name__ == "__main__":
    protocol.answer_module(AnsibleModule({"policy": {"type": "dict", "required": True}}, supports_check_mode=True), act)
