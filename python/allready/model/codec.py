"""Typed values to and from the plain data that Ansible and JSON carry."""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def plain(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_untagged)


def typed(data: object, kind: type[T]) -> T:
    # Ansible hands over tagged subclasses of str, list and dict, which msgspec refuses.
    return msgspec.convert(json.loads(json.dumps(data)), kind)


def _untagged(value: object) -> object:
    """For Ansible's subclasses of str."""
    if isinstance(value, str):
        return "".join(value)
    raise NotImplementedError(type(value))
