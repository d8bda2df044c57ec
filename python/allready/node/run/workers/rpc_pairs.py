"""A TensorPipe round trip from this rank to every other, one rank a node."""

from __future__ import annotations

import json
import os
import sys

import torch
from torch.distributed import rpc


def main(seconds: float, join_seconds: float) -> None:
    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    options = rpc.TensorPipeRpcBackendOptions(rpc_timeout=join_seconds)
    rpc.init_rpc(f"rank{rank}", rank=rank, world_size=world, rpc_backend_options=options)
    sent = torch.arange(1 << 18, dtype=torch.float32)
    peers = [peer for peer in range(world) if peer != rank]
    calls = {peer: rpc.rpc_async(f"rank{peer}", torch.neg, (sent,), timeout=seconds) for peer in peers}
    failures = {}
    for peer, call in calls.items():
        try:
            if not call.wait().equal(-sent):
                failures[peer] = "the answer was wrong"
        except RuntimeError as error:
            failures[peer] = str(error)[:300]
    with open(f"{os.environ['ALLREADY_JOB_DIR']}/result-{rank}.json", "w") as file:
        json.dump({"rank": rank, "failures": failures}, file)
    rpc.shutdown(timeout=2 * seconds)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
