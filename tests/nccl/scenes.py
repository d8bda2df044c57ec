"""What train.py can be made to do over the stand-in, and what the watch must say of each."""

import functools
import re
from dataclasses import dataclass, field
from pathlib import Path

from tests import torches
from tests.commands import run

HERE = Path(__file__).parent
SCRIPT = HERE / "train.py"
# The oldest with today's wheels, the last with the classic recorder, and one with the new recorder.
RELEASES = ("2.11.0", "2.14.1", "2.16.0")
STALL_SECONDS = 20
_ASLEEP = r"Rank 1 on \w+ is sleeping in load_batch \(\S*train.py:\d+\)\.\s+Waiting for it in "


@dataclass(frozen=True)
class Scene:
    argument: str
    cause: str | None = None
    """None for a sound job, which must finish with no warning."""
    detail: str = ""
    env: dict[str, str] = field(default_factory=dict)
    steps: int = 1000

    def check(self, said):
        said = re.sub(r"(?m)^\[\w+:supervise\] ", "", said)
        assert re.findall(r"warning: (\S+)", said) == [self.cause] * bool(self.cause), said
        assert re.search(self.detail, said), said


BLOCKING = {"TORCH_NCCL_BLOCKING_WAIT": "1"}
FAULTS = {
    "loop": Scene("loop", "rank-stuck", _ASLEEP + r"call 31, all_reduce\(Float \[8\]\): rank 0"),
    "pipeline": Scene("pipeline", "rank-stuck", _ASLEEP + "send 0->1"),
    "uneven": Scene("uneven", "rank-stuck", _ASLEEP + "call 32, all_reduce"),
    "later-group": Scene("later-group", "rank-stuck", _ASLEEP + "call 1, all_reduce"),
    "blocking-loop": Scene("loop", "rank-stuck", _ASLEEP + "call 31", BLOCKING),
    "mismatch": Scene(
        "mismatch", "collective-mismatch", r"on call 31\.\s+Rank 0 called all_reduce.*\s+Rank 1 called broadcast"
    ),
    "slow": Scene("slow", "slow-rank", r"wait for rank 1 (.|\n)*% in load_batch"),
}
SOUND = {
    "blocking-wait": Scene("sound", env=BLOCKING),
    "blocking-pipeline": Scene("sound-pipeline", env=BLOCKING),
    "slow-communicator": Scene("sound", env={"STAND_IN_INIT_SECONDS": "25"}, steps=50),
    "slow-connection": Scene("sound", None, "cannot tell .* NCCL may still be", {"STAND_IN_CONNECT_SECONDS": "35"}, 50),
}


@functools.cache
def stand_in():
    """Under the driver's name, so that whatever loads the driver gets it."""
    library = torches.KEPT / "libcuda.so.1"
    headers = torches.python_with(RELEASES[0]).parents[1] / "lib/python3.11/site-packages/nvidia/cu13/include"
    options = ("-std=c++17", "-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-pthread", f"-Wl,-soname,{library.name}")
    run("g++", *options, "-isystem", headers, *HERE.glob("stand_in/*.cpp"), "-o", library).succeeded()
    return library
