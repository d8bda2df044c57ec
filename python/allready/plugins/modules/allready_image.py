"""One step in making the cluster's image or carrying it between nodes."""

from ansible.module_utils.allready.node import containers, images
from ansible.module_utils.allready.node.system import NodeError
from ansible.module_utils.basic import AnsibleModule


def main() -> None:
    options = {
        "step": {"choices": ["room", "make", "export", "tidy", "adopt", "receive"], "required": True},
        "engine": {"choices": ["docker", "podman"], "required": True},
        "subject": {"type": "dict"},
        "inbox": {"type": "str"},
    }
    module = AnsibleModule(options)
    step, engine, subject, inbox = (module.params[name] for name in options)
    try:
        if step == "room":
            images.require_room_to_make(engine, subject)
        elif step == "make":
            module.exit_json(lacks=images.make(engine, subject, inbox))
        elif step == "export":
            module.exit_json(image=images.export(engine))
        elif step == "tidy":
            images.tidy(engine)
        elif step == "receive":
            images.receive(engine, subject, inbox)
        elif containers.identify(engine, subject["id"])[0]:  # the node has it already
            images.adopt(engine, subject["id"], subject)
            if engine == "podman":
                images.export(engine)
            module.exit_json(adopted=True)
        else:
            images.require_room_to_receive(engine, subject["size"])
    except (NodeError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json()


if __name__ == "__main__":
    main()
