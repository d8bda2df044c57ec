"""Stopping a job ahead of Slurm's limit. At the limit, Slurm gives the ranks the site's 30 s, whatever their grace."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from . import commands

# For the supervisors and srun to end, after the ranks have.
WINDING_UP_SECONDS = 10
_SELDOM, _LAST_LOOK, _AFTER_TROUBLE = 600, 30, 15


def keep(number: str, grace: float, stop: Callable[[], None]) -> None:
    """Slurm is asked again now and then, and once just before the stop, since its staff may change the limit."""
    end, margin = math.inf, None
    while True:
        asked = time.monotonic()
        done = commands.attempt("squeue", "-h", "-j", number, "-o", "%L", seconds=_LAST_LOOK / 2)
        if not done.status:  # or else what it last said holds
            left = commands.seconds_of(done.out)
            end = math.inf if left is None else asked + left
            if left is not None and margin is None:
                margin = min(grace + WINDING_UP_SECONDS, left / 2)
        remaining = end - (margin or 0) - time.monotonic()
        if remaining <= _LAST_LOOK:
            time.sleep(max(remaining, 0))
            stop()
            return
        time.sleep(min(remaining - _LAST_LOOK, _AFTER_TROUBLE if done.status else _SELDOM))
