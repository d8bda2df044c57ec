"""The usual way to go on: rank 0 saves, and every rank loads the newest checkpoint that it finds. Rank 1 fails twice."""

import os
import shutil
import sys
from pathlib import Path

import torch
import torch.distributed as dist

device = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, failures = dist.get_rank(), [int(step) for step in sys.argv[1:]][int(os.environ["TORCHELASTIC_RESTART_COUNT"]) :]
Path("out").mkdir(exist_ok=True)
saved = sorted(Path("out").glob("checkpoint-*"))
step, weights = torch.load(saved[-1] / "state.pt") if saved else (0, torch.zeros(400_000, device=device))
print(f"begins at step {step} with {[path.name for path in saved]}")
while step < 40:
    dist.all_reduce(gradient := torch.full_like(weights, step + rank))
    step, weights = step + 1, 0.9 * weights + gradient
    with open("train.log", "a") as log:
        print(rank, file=log)
    if rank == 0 and step % 10 == 0:
        for old in Path("out").glob("checkpoint-*"):
            shutil.rmtree(old)
        Path(f"out/checkpoint-{step}").mkdir()
        torch.save((step, weights), f"out/checkpoint-{step}/state.pt")
    if rank == 1 and step in failures[:1]:
        os._exit(1)
print(f"ends with {weights[0].item()}, and the log of {set(Path('train.log').read_text().split())}")
dist.destroy_process_group()
