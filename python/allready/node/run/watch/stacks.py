"""What a rank's stack says: where the user's code is, and whether it can be waiting for other ranks."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

_LIBRARIES = ("/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "/depot/trees/")
_WAITING_CODE = ("/torch/distributed/", "/torch/autograd/", "/torch/nn/parallel/", "/torch/_ops.py")
_WAITS_FOR_A_GPU = {"synchronize", "item", "tolist", "cpu", "cuda", "to", "float", "nonzero"}
_MOST_FRAMES = 40

Frame = tuple[str, int, str]
"""A file, a line and a function."""


@dataclass
class Stack:
    frames: list[Frame] = field(default_factory=list)
    """The innermost first."""
    names: list[str] = field(default_factory=list)
    """The attributes and globals that the innermost function uses."""

    @property
    def line(self) -> str:
        """The innermost of the user's code; where the job is an installed package, the innermost outside torch."""
        real = [frame for frame in self.frames if not frame[0].startswith("<") or frame[0] == "<string>"]
        own = (frame for frame in real if not any(part in frame[0] for part in _LIBRARIES))
        installed = (frame for frame in real if "-packages/" in frame[0] and "/torch/" not in frame[0])
        frame = next(own, None) or next(installed, None) or next(iter(real), None)
        return f"{frame[2]} ({frame[0].rpartition('/work/')[2].removeprefix('./')}:{frame[1]})" if frame else ""

    @property
    def listing(self) -> list[str]:
        ends = self.frames[:_MOST_FRAMES] + self.frames[_MOST_FRAMES:][-_MOST_FRAMES:]
        return [f"{file}:{number} in {name}" for file, number, name in ends]

    @property
    def call(self) -> str:
        """The function of torch.distributed that it is in, if any."""
        for file, _, name in reversed(self.frames):
            if file.endswith("/distributed_c10d.py") or "_across_processes" in name:
                return name
        return ""

    @property
    def loading(self) -> bool:
        return self.passes_through("/torch/utils/data/")

    @property
    def awaits_a_request(self) -> bool:
        """In an event loop with nothing to do, or at a listening socket."""
        file, _, name = self.frames[0] if self.frames else ("", 0, "")
        in_a_loop = file.endswith(("/selectors.py", "/asyncio/runners.py", "/uvloop/__init__.py")) and (
            self.passes_through("/asyncio/") or self.passes_through("/socketserver.py")
        )
        return not self.loading and (in_a_loop or "/zmq/" in file or (file.endswith("/socket.py") and name == "accept"))

    def passes_through(self, path: str) -> bool:
        return any(path in file for file, _, _ in self.frames)

    def may_wait(self, on_gpu: bool) -> bool:
        """On a GPU a call returns at once. The waiting is done by whatever next needs a result, or a free queue."""
        file = self.frames[0][0] if self.frames else ""
        if not file or "wait" in self.names or any(part in file for part in _WAITING_CODE):
            return not self.loading
        return on_gpu and not self.loading and ("/torch/" in file or not _WAITS_FOR_A_GPU.isdisjoint(self.names))

    @property
    def fetching(self) -> list[Frame]:
        """Of a data loader's worker that is fetching a sample: its own frames, below which it has its parent's."""
        own = list(itertools.takewhile(lambda frame: frame[2] != "_worker_loop", self.frames))
        return own if own != self.frames and any(name == "fetch" for _, _, name in own) else []
