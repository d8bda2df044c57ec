"""Every benchmark run, as a file in the controller's state directory."""

import json
from pathlib import Path

import msgspec

from allready.bench.history import FORMAT, Record
from allready.model.causes import described
from allready.model.findings import Finding
from allready.node.system import write
from allready.storage import paths


def directory() -> Path:
    return paths.state() / "history"


def save(record: Record) -> None:
    directory().mkdir(parents=True, exist_ok=True)
    write(str(directory() / f"{record.id}.json"), msgspec.json.encode(record), 0o644)


def load() -> tuple[list[Record], list[Finding]]:
    """Oldest first. A damaged file is renamed, and reported once; one from a newer allready is left alone."""
    records, findings = [], []
    for path in sorted(directory().glob("*.json")):
        try:
            data = json.loads(path.read_bytes())
            if data["format"] <= FORMAT:
                records.append(msgspec.convert(data, Record))
        except (ValueError, KeyError, TypeError, msgspec.ValidationError):
            aside = path.rename(path.with_suffix(".damaged"))
            evidence = f"A stored run cannot be read, and is now {aside}."
            findings.append(Finding("history-damaged", "warning", [], evidence, described()["history-damaged"].fix))
    return sorted(records, key=lambda record: record.time), findings
