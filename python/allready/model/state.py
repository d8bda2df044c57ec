"""/etc/allready/cluster.json: what every node remembers of the cluster. The highest generation wins."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgspec

from allready.model.codec import plain, typed
from allready.model.errors import Refusal
from allready.model.findings import Finding
from allready.model.lock import Lock

FORMAT = 1


@dataclass(frozen=True)
class Peer:
    address: str
    names: list[str]


@dataclass(frozen=True)
class Stack:
    torch: str
    variant: str
    packages: list[str]
    locks: dict[str, Lock]
    """By target."""


@dataclass(frozen=True)
class State:
    generation: int = 0
    peers: dict[str, Peer] = field(default_factory=dict)
    stack: Stack | None = None

    def followed_by(self, peers: dict[str, Peer], stack: Stack | None) -> "State":
        same = replace(self, peers=peers, stack=stack)
        return same if same == self else replace(same, generation=self.generation + 1)

    def as_text(self) -> str:
        body = {"format": FORMAT, **plain(self)}
        return json.dumps({**body, "checksum": _checksum(body)}, indent=1, sort_keys=True) + "\n"


def newest(texts: Mapping[str, str]) -> State:
    """From each node's copy. One that is damaged or edited by hand does not count."""
    states = [State()]
    for node, text in texts.items():
        try:
            body = dict(json.loads(text))
            if body.pop("checksum", None) != _checksum(body):
                continue
            if body["format"] > FORMAT:
                evidence = f"Its cluster.json has format {body['format']}, from a newer allready."
                raise Refusal(Finding("version-skew", "error", [node], evidence, "Update allready on this controller."))
            states.append(typed(body, State))
        except (ValueError, TypeError, KeyError, msgspec.ValidationError):
            continue
    return max(states, key=lambda state: state.generation)


def _checksum(body: object) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:16]
