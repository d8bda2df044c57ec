"""The base of our action plugins, and the play's variables as typed values."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from allready.config import schema, settings
from allready.config.request import Request
from allready.model.cluster import Cluster
from allready.model.codec import plain, typed
from allready.model.errors import InputError, Refusal
from allready.model.findings import Outcome
from allready.node.survey import Survey
from allready.readiness import access
from allready.report import text
from allready.runner import channel

T = TypeVar("T")
Result = dict[str, Any]


class ModuleFailed(Exception):
    """Fails the task on this node, with this reason."""


def say(line: str) -> None:
    if not channel.send("note", line):
        Display().display(line)


def conclude(outcome: Outcome) -> Result:
    """Publish the outcome, and fail the play if it holds an error."""
    if not channel.send("outcome", plain(outcome)) and (page := text.render(outcome)):
        Display().display(page, color=None if outcome.ok else "red")
    causes = ", ".join(dict.fromkeys(f.cause for f in outcome.findings if f.severity == "error"))
    return {"failed": not outcome.ok, "msg": causes, "reported": True, "outcome": outcome.as_json()}


class Play:
    def __init__(self, variables: Mapping[str, Any], templar: Any) -> None:
        self.variables = variables
        self._templar = templar
        self.node = str(variables["inventory_hostname"])
        self.members = [str(node) for node in variables["groups"].get("cluster", [])]

    @property
    def request(self) -> Request:
        """From the variables as they were given: a script's arguments are never templates."""
        return schema.load(Request, self.variables)

    @property
    def selected(self) -> list[str]:
        return self.shared("cluster_request", "selected", list[str])

    def shared(self, registered: str, key: str, kind: type[T]) -> T:
        return typed(self.variables[registered][key], kind)

    def result(self, node: str, registered: str) -> Result | None:
        """What a task left for `node`, unless it did not run there."""
        found = self.variables["hostvars"][node].get(registered)
        return None if found is None or found.get("skipped") else dict(found)

    def settings(self) -> dict[str, settings.Settings]:
        hostvars = self.variables["hostvars"]
        # A play's own vars are in no host's; they hold for all.
        own = set(hostvars[self.node])
        of_play = {n: self._templar.template(self.variables[n]) for n in _settings_in(self.variables) if n not in own}
        given = {}
        for node in self.members:
            variables = hostvars[node]
            given[node] = {**{name: variables[name] for name in _settings_in(variables)}, **of_play}
        return settings.parse_cluster(json.loads(json.dumps(given, default=str)))

    def identities(self) -> dict[str, str]:
        """Tells this inventory's nodes from those of the same name in another."""
        hostvars, keys = self.variables["hostvars"], ("ansible_host", "ansible_port", "ansible_ssh_common_args")
        ways = {node: " ".join(str(hostvars[node].get(key, "")) for key in keys) for node in self.members}
        return {node: hashlib.sha256(f"{node} {way}".encode()).hexdigest()[:12] for node, way in ways.items()}

    def cluster(self) -> Cluster:
        cluster = Cluster(self.settings(), self.selected, {})
        surveys = {}
        for node in cluster.selected:
            result = self.result(node, "cluster_survey") or {}
            again = self.result(node, "cluster_resurvey") or {}
            if "survey" in result:
                surveys[node] = again.get("survey") or result["survey"]
            else:
                said = " ".join(str(result.get(key, "")) for key in ("msg", "module_stderr", "module_stdout"))
                cluster.down.append(access.no_access(node, said))
            for other in (self.result(node, "cluster_bystanders") or {}).get("results", []):
                if "survey" in other:
                    surveys[str(other["item"])] = other["survey"]
        order = dict.fromkeys([*cluster.selected, *self.members])
        cluster.surveys = {node: typed(surveys[node], Survey) for node in order if node in surveys}
        return cluster


class Step(ActionBase):
    """Runs on the controller."""

    _requires_connection = False

    def step(self, play: Play) -> object:
        raise NotImplementedError

    def run(self, tmp: object = None, task_vars: Mapping[str, Any] | None = None) -> Result:
        try:
            value = self.step(Play(task_vars or {}, self._templar))
        except Refusal as refusal:
            value = Outcome(refusal.findings)
        except schema.BadVariable as bad:
            value = Outcome(InputError(bad.evidence, bad.fix).findings)
        except ModuleFailed as failure:
            value = {"failed": True, "msg": str(failure)}
        result = conclude(value) if isinstance(value, Outcome) else value
        # The round trip also drops Ansible's "trusted as a template" tag from what users gave us.
        return {"changed": False, **json.loads(json.dumps(plain(result)))}


def _settings_in(variables: Mapping[str, Any]) -> list[str]:
    return [str(name) for name in variables if str(name).lower().startswith(settings.PREFIX)]
