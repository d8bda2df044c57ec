"""Loaded by every Python of a job that has this directory on its path. It does FAULT to rank 1's benchmark alone."""

import os
import signal
import sys
import time

if os.environ.get("RANK") == "1" and any("allreduce.py" in word for word in sys.orig_argv):
    fault = os.environ["FAULT"]
    if fault == "missing":
        os._exit(0)
    import torch.distributed as dist

    real = dist.all_reduce

    def all_reduce(tensor):
        if tensor.numel() == 4096 and fault == "hung":
            time.sleep(3600)
        if tensor.numel() == 4096 and fault == "frozen":
            os.kill(os.getpid(), signal.SIGSTOP)
        real(tensor)
        if tensor.numel() == 4096 and fault == "corrupt":
            tensor[77] += 1

    dist.all_reduce = all_reduce

if os.environ.get("RANK") == "1" and any("burn_in.py" in word for word in sys.orig_argv):
    import itertools

    import torch

    multiply, calls = torch.mm, itertools.count()

    def flipping(a, b, **options):
        product = multiply(a, b, **options)
        if next(calls) == 9:
            product.view(torch.int32)[3, 5] ^= 1
        return product

    torch.mm = flipping
