"""Lists the drivers, toolkits, headers and Pythons that a node could install. Changes nothing."""

from dataclasses import asdict

from ansible.module_utils.allready.node.packages import apt, dnf
from ansible.module_utils.allready.node.packages.model import Sources, Supply
from ansible.module_utils.allready.node.system import NodeError
from ansible.module_utils.basic import AnsibleModule


def main() -> None:
    module = AnsibleModule({"repositories": {"type": "dict", "required": True}}, supports_check_mode=True)
    repositories = module.params["repositories"]
    manager = apt if repositories["manager"] == "apt" else dnf
    try:
        supply = manager.supply(Sources(**repositories["sources"]))
    except (NodeError, OSError) as error:
        supply = Supply([], [str(error)], failed=True)
    module.exit_json(changed=False, supply=asdict(supply))


if __name__ == "__main__":
    main()
