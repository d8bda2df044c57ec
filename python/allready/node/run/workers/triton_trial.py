"""One small Triton kernel. torch compiles such kernels at a model's first call, with or without torch.compile."""

from __future__ import annotations

import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target):  # type: ignore[no-untyped-def]
    places = tl.arange(0, 16)
    tl.store(target + places, tl.load(source + places) * 2)


def run(device: str) -> None:
    source = torch.arange(16.0, device=device)
    target = torch.zeros_like(source)
    double[(1,)](source, target)
    if not target.equal(source * 2):
        raise RuntimeError("a Triton kernel gave a wrong result")
