from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node import accounts, protocol, system

DOCUMENTATION = """
module: accounts
short_description: Create, update or lock members' accounts
description: It changes only accounts that allready made, and writes a member's keys as that member.
options:
  accounts: {type: list, elements: dict, required: true, description: Each account as it should be.}
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    with system.exclusively("accounts"):
        wanted = [accounts.Account(**account) for account in module.params["accounts"]]
        differing = [account for account in wanted if account != accounts.current(account)]
        for account in [] if module.check_mode else differing:
            accounts.apply(account)
    after = [f"{a.name}: uid {a.uid}, {'locked' if a.locked else f'{len(a.keys)} keys'}" for a in differing]
    return {"changed": bool(differing), "diff": protocol.diff("accounts", [], after)}


if __name__ == "__main__":
    protocol.answer_module(
        AnsibleModule({"accounts": {"type": "list", "elements": "dict", "required": True}}, supports_check_mode=True),
        act,
    )
