"""Printing a job's lines from one node as they come."""

import re
import time
from typing import Any

from ansible.utils.display import Display

from allready.plugins.remote import NoAnswer, NodeStep
from allready.plugins.step import Play
from allready.report.text import printable
from allready.runner import channel

_POLL_SECONDS = 3
# Each poll starts a Python on the node, which a benchmark would feel.
_QUIET_POLL_SECONDS = 12
_RETRY_SECONDS = 3


class Follower(NodeStep):
    def follow(self, play: Play, job: str, lines: bool, wait: bool) -> dict[str, Any]:
        """Returns the node's report once the job has ended; without `wait`, as soon as there is no more to print."""
        offsets: dict[str, int] | None = {} if lines else None
        seconds = (_POLL_SECONDS if lines else _QUIET_POLL_SECONDS) if wait else 0
        heard = time.monotonic()
        while True:
            try:
                answer = self.call(
                    play, "jobs.control:poll", 20, job=job, node=play.node, offsets=offsets, seconds=seconds
                )
            except NoAnswer as error:
                if not wait or time.monotonic() - heard > seconds + _RETRY_SECONDS:
                    return {"error": str(error)}
                time.sleep(1)
                continue
            heard, offsets = time.monotonic(), answer["offsets"]
            for name, text in answer["logs"].items():
                _print(f"{play.node}:{name.removesuffix('.log').removeprefix('rank-')}", text)
            if answer["report"] is not None or not (wait or answer["logs"]):
                return {"report": answer["report"], "nodes": answer["nodes"]}


def _print(source: str, text: str) -> None:
    lines = "\n".join(f"[{source}] {printable(line)}" for line in re.split(r"\r\n|\n|\r", text.rstrip("\r\n")))
    if not channel.send("log", lines):
        Display().display(lines)
