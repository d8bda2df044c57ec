"""The hangs that the stand-in for NCCL stages, on NCCL itself."""

import pytest

from tests.nccl import scenes

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", scenes.FAULTS)
def test_a_hang_is_named(machine, name):
    machine.play(name)
