"""What the action `allready_request` does, once it knows that the package can be imported."""

from allready.config import request
from allready.config.settings import Settings
from allready.model.errors import InputError
from allready.plugins.step import Play, Step
from allready.transfer import project


class Intake(Step):
    def step(self, play: Play) -> object:
        asked = play.request
        within_limit = [str(node) for node in play.variables["ansible_play_hosts_all"]]
        selected = request.select(asked, play.members, within_limit)
        settings = play.settings()
        if self._task.args["launching"] and asked.script and not asked.shared:
            project.files(project.locate(asked).root)
        for name in self._task.args["needs"]:
            if not getattr(asked, name):
                raise InputError(f"This playbook needs the variable {name}.", f"Give it: -e {name}=...")
        others = [node for node in play.members if node not in selected]
        return {
            "selected": selected,
            "survey": {node: _survey_settings(own) for node, own in settings.items()},
            "probe": not asked.no_check,
            # Nodes outside the selection are read on behalf of those in it, who share the work.
            "bystanders": {node: others[index :: len(selected)] for index, node in enumerate(selected)},
        }


def _survey_settings(own: Settings) -> dict[str, object]:
    members = {member.name: member.uid for member in own.users}
    return {"env": own.env, "runtime": own.runtime, "image": own.image, "members": members}
