"""The ways in which `allready_ignore_gpus` names a card. The parser raises ValueError."""

import re
from typing import Any

from allready.config import values

_BUS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2})(\.[0-7])?")
_DEVICE = re.compile(r"(?:0x|10de:)?([0-9a-f]{4})(?:10de)?")
# Ids of supported cards are above this as numbers, and ids that have only digits are below it when read as decimal.
_LEAST_ID = 0x0FA0


def parse(value: Any) -> tuple[str, ...]:
    """Each entry as sysfs spells it. One that is neither an id nor an address stays, and matches nothing."""
    entries = value if isinstance(value, list) else [value] if isinstance(value, int | float) else values.words(value)
    return tuple(_spelt(_as_typed(entry).strip().lower()) for entry in entries)


def _as_typed(entry: object) -> str:
    """Without quotes, YAML reads 0x1b06 as a number, and 01:00.0 as one in base 60."""
    if isinstance(entry, float):
        return f"{int(entry // 60):02}:{entry % 60:04.1f}"
    if isinstance(entry, int) and entry >= _LEAST_ID:
        return f"{entry:04x}"
    return values.text(str(entry))


def _spelt(entry: str) -> str:
    if device := _DEVICE.fullmatch(entry):
        return device[1]
    if bus := _BUS.fullmatch(entry):
        return (f"{bus[1][-4:]}:" if bus[1] else "") + bus[2] + (bus[3] or ".0")
    return entry


def spellings(device: str, bus: str) -> set[str]:
    return {device, bus, bus[5:]}
