"""Rank 0 captures a graph for so long, with a call unfinished, that the watch reads its calls meanwhile."""

import time

import torch
import torch.distributed as dist


def contexts():
    return [device for device in range(torch.cuda.device_count()) if torch._C._cuda_hasPrimaryContext(device)]


last = torch.cuda.device_count() - 1
torch.cuda.set_device(last)
dist.init_process_group("nccl", device_id=torch.device("cuda", last))
tensor, other, graph = torch.ones(8, device="cuda"), torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
dist.all_reduce(tensor)
other += 1  # loading a kernel waits for the GPU
time.sleep(15 * dist.get_rank())
dist.all_reduce(tensor)
with torch.cuda.stream(torch.cuda.Stream()):
    graph.capture_begin()
    other += 1
    time.sleep(12 * (1 - dist.get_rank()))
    graph.capture_end()
torch.cuda.synchronize()
assert contexts() == [last], contexts()
dist.destroy_process_group()
