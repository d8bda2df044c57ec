"""The short form of `make soak`."""

import sys

import pytest

from tests.watch.soak import compare

pytestmark = pytest.mark.torch


def test_awkward_programs_run_as_under_plain_torchrun():
    compare(sys.executable, 1, 2, ["garbage", "threads", "forked_loaders", "signals", "many_groups"], stall_seconds=20)


def test_waiting_for_ranks_that_get_on_is_no_stall():
    compare(sys.executable, 1, 12, ["pipeline", "two_groups", "evaluation"], stall_seconds=8)
