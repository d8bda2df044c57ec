"""Every benchmark and burn-in, as a file in the controller's state directory."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from allready.bench.burn_in import BurnIn
from allready.bench.history import Record
from allready.files import paths
from allready.model.causes import described
from allready.model.findings import Finding
from allready.node.system import write

Run = TypeVar("Run", Record, BurnIn)


def directory(kind: type = Record) -> Path:
    return paths.state() / "history" / ("burn-in" if kind is BurnIn else "")


def save(record: Record | BurnIn) -> None:
    directory(type(record)).mkdir(parents=True, exist_ok=True)
    write(str(directory(type(record)) / f"{record.id}.json"), msgspec.json.encode(record), 0o644)


def load(kind: type[Run]) -> tuple[list[Run], list[Finding]]:
    """Oldest first. A damaged file is renamed, and reported once; one from a newer allready is left alone."""
    records, findings = [], []
    for path in sorted(directory(kind).glob("*.json")):
        try:
            data = json.loads(path.read_bytes())
            if data["format"] <= kind.format:
                records.append(msgspec.convert(data, kind))
        except (ValueError, KeyError, TypeError, msgspec.ValidationError):
            aside = path.rename(path.with_suffix(".damaged"))
            evidence = f"A stored run cannot be read, and is now {aside}."
            findings.append(Finding("history-damaged", "warning", [], evidence, described()["history-damaged"].fix))
    return sorted(records, key=lambda record: record.time), findings
