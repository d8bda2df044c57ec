from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.rpc import protocol
from ..module_utils.node.setup import images

DOCUMENTATION = """
module: docker_gpus
short_description: Add NVIDIA's runtime and CDI to Docker's daemon.json
description: All else in the file stays as it is.
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    before, after = images.offer_gpus_to_docker(module.check_mode)
    return {"changed": after != before, "diff": protocol.diff("daemon.json", before.splitlines(), after.splitlines())}


if __name__ == "__main__":
    protocol.answer_module(AnsibleModule({}, supports_check_mode=True), act)
