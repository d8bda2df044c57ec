"""An outcome in Prometheus' text format, for node_exporter's textfile collector."""

import os
import time
from collections import Counter
from pathlib import Path

from allready.model.errors import InputError
from allready.model.findings import Finding, Outcome
from allready.node import system

Samples = list[tuple[dict[str, str], float | None]]


def require_writable(file: str) -> None:
    path = Path(file).expanduser().resolve()
    if (path.exists() and not path.is_file()) or not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError(f"The metrics cannot be written to {file}.", "Name a file in a directory where you may write.")


def write(file: str, command: str, nodes: list[str], outcome: Outcome) -> list[Finding]:
    try:
        system.write(str(Path(file).expanduser().resolve()), render(command, nodes, outcome).encode(), 0o644)
    except OSError as error:
        evidence = f"On this machine, {file} cannot be written: {error.strerror}."
        return [Finding("task-failed", "error", [], evidence, "Correct that, and run it again.")]
    return []


def render(command: str, nodes: list[str], outcome: Outcome) -> str:
    """Each command has names of its own, since the collector refuses two files that describe one name."""
    found = Counter((f.cause, f.severity, node) for f in outcome.findings for node in f.nodes or [""])
    faulty = {node for _, severity, node in found if severity == "error"}
    families: dict[str, tuple[str, Samples]] = {
        "success": ("1 if the last run found no error.", [({}, outcome.ok)]),
        "last_run_timestamp_seconds": ("When the last run ended.", [({}, int(time.time()))]),
        "node_ok": ("1 if no error names the node.", [({"node": node}, node not in faulty) for node in nodes]),
        "findings": (
            "Findings of the last run.",
            [(dict(zip(("cause", "severity", "node"), key, strict=True)), count) for key, count in found.items()],
        ),
    }
    kind = {"collective": outcome.data.get("collective", "all-reduce")}
    for key, name, meaning in (
        ("plateau", "bus_bandwidth", "Bus bandwidth with large messages."),
        ("line_rate", "line_rate", "What the links can carry."),
        ("baseline", "baseline", "Bus bandwidth of the baseline."),
    ):
        rate = outcome.data.get("verdict", {}).get(key)
        families[f"{name}_bytes_per_second"] = meaning, [(kind, rate and rate * 1e9)]
    if rows := outcome.data.get("results"):
        families["wrong_elements"] = "Elements that arrived wrong.", [(kind, sum(row["wrong"] for row in rows))]
    return "".join(_family(f"allready_{command}_{name}", *family) for name, family in families.items())


def _family(name: str, meaning: str, samples: Samples) -> str:
    lines = [f"{name}{_labels(labels)} {value:.12g}\n" for labels, value in samples if value is not None]
    return "".join([f"# HELP {name} {meaning}\n# TYPE {name} gauge\n", *lines]) if lines else ""


def _labels(labels: dict[str, str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    pairs = ",".join(f'{name}="{value.translate(escapes)}"' for name, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
