"""What is known of a running job: a view of each rank, and the alerts that follow from them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

State = Literal["computing", "sleeping", "stopped", "waiting for storage", "ended"]
AlertCause = Literal[
    "rank-stuck", "slow-rank", "collective-mismatch", "ranks-missing", "port-blocked", "mtu-mismatch", "peer-lost"
]
# A rank is asked at least once a second.
_MUTE_SECONDS = 2.5


@dataclass
class Call:
    group: str
    number: int
    """Counted in its group, and the same on every member; 0 for a send or a receive."""
    name: str
    shapes: list[list[int]] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    done: bool = False
    recorded: bool = True
    """False where only its group's count and the stack tell of it."""

    def __str__(self) -> str:
        tensors = " ".join([*self.types, *(str(shape) for shape in self.shapes)])
        return f"{self.name}({tensors})" if tensors else self.name


@dataclass
class Group:
    """Running totals for one rank in one process group."""

    members: list[int]
    watched: float = 0
    waited: float = 0
    """Seconds: in all, and waiting in any group."""
    stops: int = 0
    """After how many different calls it was seen with none unfinished."""
    steps: int = 0
    """How often it was seen to have made another call."""


@dataclass
class View:
    rank: int
    node: str
    state: State = "computing"
    line: str = ""
    """In the user's own code."""
    doing: str = ""
    """What the rest of the stack adds, such as "importing"."""
    stack: list[str] = field(default_factory=list)
    call: str = ""
    in_call: float = 0
    """The function of torch.distributed that it is in, and for how many seconds."""
    joined: bool = False
    world: int = 0
    """The size of its default group."""
    raised: str = ""
    """The exception with which its script has ended, though its process has not."""
    serving: bool = False
    """It waits for a request from outside."""
    recorder: bool | None = None
    """Whether a Flight Recorder that we can read has its calls; None until the rank has joined."""
    unseen: bool = False
    """It may exchange data with other ranks in a way that nothing counts."""
    may_wait: bool = True
    """By its stack."""
    connecting: bool = False
    """It may be making an NCCL communicator, which takes as long as it takes."""
    issued: int = 0
    """Grows when it has made another call."""
    still: float = 0
    """Seconds since a call began or ended."""
    rests: float = 0
    """For how many of those its stack has kept to a few lines."""
    mute: float = 0
    """Seconds since its last answer."""
    groups: dict[str, Group] = field(default_factory=dict)
    places: dict[str, float] = field(default_factory=dict)
    """Where it has lately spent the time in which it did not wait, in shares."""
    calls: list[Call] | None = None
    """Read when it stands still or is inspected, and kept for as long as the counts stand."""

    @property
    def frozen(self) -> bool:
        """Its reporting thread cannot run, so its counts may be behind."""
        return self.state in ("stopped", "ended") or self.mute > _MUTE_SECONDS

    @property
    def unfinished(self) -> list[Call]:
        return [call for call in self.calls or [] if not call.done]

    @property
    def condition(self) -> str:
        if self.state == "ended":
            return "has ended"
        if self.state == "stopped":
            return f"is stopped, as by SIGSTOP or a debugger, and was last seen in {self.line or 'an unknown line'}"
        details = [self.doing, "holding Python's global lock (the GIL)" if self.frozen else ""]
        return ", ".join([f"is {self.state} in {self.line or 'an unknown line'}", *filter(None, details)])


@dataclass
class Alert:
    cause: AlertCause
    nodes: list[str]
    evidence: str
    fix: str
    ranks: list[int] = field(default_factory=list)
    """Those at fault."""
    familiar: bool = False
    """Such a pause has ended by itself before."""


@dataclass
class Sight:
    """One node's answer to `inspect`; also watch.json, which has no views while the job runs."""

    views: list[View] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    suspicion: Alert | None = None
    """The last stall that was seen, however short, unless the job moved after it."""
    doubt: str = ""
    """What is to be said of a wait that may be sound."""
    format: int = 1


def spans(ranks: list[int]) -> str:
    """Such as 0-2,5."""
    firsts = sorted(rank for rank in ranks if rank - 1 not in ranks)
    lasts = sorted(rank for rank in ranks if rank + 1 not in ranks)
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts))


def named(ranks: list[int]) -> str:
    return f"rank{'s' if len(ranks) > 1 else ''} {spans(ranks)}"
