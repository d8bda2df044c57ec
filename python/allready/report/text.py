"""An outcome as terminal text. The CLI and the playbooks print the same."""

import re
from typing import Any

from allready.model.findings import Finding, Outcome
from allready.model.wording import columns

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# C2 and ED lead the further control characters and the surrogates.
_HARMLESS_BYTES = bytes({*b"\t\n", *range(0x20, 0x100)} - {0x7F, 0xC2, 0xED})
_COLOURS = {"error": "1;31", "warning": "1;33"}


def printable(text: str) -> str:
    """Text from a node must not steer the terminal."""
    # The pattern is slow, and a job's output may be gigabytes.
    if len(text) > 4096 and not text.encode(errors="surrogatepass").translate(None, _HARMLESS_BYTES):
        return text
    return _ESCAPES.sub("", text)


def render(outcome: Outcome, colour: bool = False) -> str:
    lines = (
        _results(outcome.data["results"], outcome.data.get("collective", "all-reduce"))
        if outcome.data.get("results")
        else []
    )
    lines += map(printable, outcome.summary)
    return "\n".join([*lines, *(_finding(finding, colour) for finding in outcome.findings)])


def size(count: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count and count % (1 << shift) == 0:
            return f"{count >> shift} {unit}"
    return f"{count} B"


def _results(rows: list[dict[str, Any]], collective: str) -> list[str]:
    """nccl-tests' columns, and the spread of single calls."""
    table: list[tuple[str, ...]] = [
        ("size", "count", "type", "redop", "root", "time", "median", "max", "algbw", "busbw", "#wrong"),
        ("", "", "", "", "", "(us)", "(us)", "(us)", "(GB/s)", "(GB/s)", ""),
    ]
    operation, root = "sum" if "reduce" in collective else "none", "0" if collective == "broadcast" else "-1"
    for row in rows:
        times = (f"{row[key]:.{0 if row[key] >= 1000 else 1}f}" for key in ("time_us", "median_us", "max_us"))
        rates = (f"{row['algbw']:.4f}", f"{row['busbw']:.4f}")
        table.append(
            (size(row["bytes"]), str(row["count"]), row["type"], operation, root, *times, *rates, str(row["wrong"]))
        )
    return columns(table, ">")


def _finding(finding: Finding, colour: bool) -> str:
    heading = printable(
        f"{finding.severity}: {finding.cause}" + (f" on {', '.join(finding.nodes)}" if finding.nodes else "")
    )
    heading = f"\x1b[{_COLOURS[finding.severity]}m{heading}\x1b[0m" if colour else heading
    return heading + printable(f"\n{finding.evidence}\nFix: {finding.fix}").replace("\n", "\n  ")
