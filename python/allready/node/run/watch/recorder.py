"""Reads the dumps of torch's Flight Recorders, which differ by backend and by release.

- "gloo" is Gloo's. Up to torch 2.14 it leaves out sends and receives.
- "classic" is NCCL's up to 2.14. It records a call only once NCCL has connected, and has one counter for both
  collectives and sends. With TORCH_NCCL_BLOCKING_WAIT its counters never move.
- The others are NCCL's from 2.15, by the name of the backend. They learn up to a second late that a call has ended.
"""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass
from typing import Any

from .views import Call

RECORDERS = ("gloo", "classic", "nccl", "nccl2", "nccl-lazy")
_MOST_CALLS = 4


@dataclass
class Dump:
    counters: dict[str, tuple[int, int]]
    """The last call that was issued and the last that ended, for each group in which they have ever moved."""
    calls: list[Call]
    """For each group, the last few that are finished and the first few that are not."""


def family(recorder: str) -> str:
    return "gloo" if recorder == "gloo" else "nccl"


def read(recorder: str, text: str | None) -> Dump | None:
    """None for a recorder that is missing, or of a kind that we do not know."""
    try:
        dump = json.loads(text or "")
        counters = {
            group: (int(own["last_enqueued_collective"]), int(own["last_completed_collective"]))
            for group, own in dump["pg_status"].items()
        }
        moved = {group: own for group, own in counters.items() if own[0] >= 0}
        return Dump(moved, _calls(family(recorder), dump.get("entries", [])))
    except (LookupError, TypeError, ValueError, AttributeError):
        return None


def _calls(backend: str, entries: list[dict[str, Any]]) -> list[Call]:
    by_group: dict[str, list[dict[str, Any]]] = {}
    for entry in entries:
        by_group.setdefault(f"{backend}:{entry['process_group'][0]}", []).append(entry)
    found = []
    for group, own in by_group.items():
        # The operations of a coalesced call share their numbers. Only the last entry, which is the call's, ever ends.
        calls = [
            list(parts) for _, parts in itertools.groupby(own, lambda e: (e["collective_seq_id"], e["p2p_seq_id"]))
        ]
        kept = [parts for parts in calls if _done(parts[-1])][-_MOST_CALLS:]
        kept += [parts for parts in calls if not _done(parts[-1])][:_MOST_CALLS]
        found += [(parts[-1]["record_id"], _call(group, parts)) for parts in kept]
    return [call for _, call in sorted(found, key=lambda item: item[0])]


def _done(entry: dict[str, Any]) -> bool:
    return bool(entry["retired"] or entry["state"] == "completed")


def _call(group: str, parts: list[dict[str, Any]]) -> Call:
    transfers = [entry for entry in parts if entry["is_p2p"]][:_MOST_CALLS]
    shown = transfers or parts[-1:]
    return Call(
        group,
        number=0 if transfers else int(parts[-1]["collective_seq_id"]),
        name=", ".join(entry["profiling_name"].partition(":")[2] for entry in shown),
        shapes=[list(shape) for shape in shown[0]["input_sizes"][:4]],
        types=sorted(set(shown[0].get("input_dtypes", []))),
        done=_done(parts[-1]),
    )
