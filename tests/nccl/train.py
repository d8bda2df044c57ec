"""The calls of a training loop on two GPUs, without its arithmetic. The arguments are a scene and a number of steps."""

import os
import sys
import time

import torch
import torch.distributed as dist

SCENE, STEPS, RANK = sys.argv[1], int(sys.argv[2]), int(os.environ["RANK"])
FATEFUL_STEP = 30


def load_batch(step):
    time.sleep(0.3 if SCENE == "slow" and RANK == 1 else 0.02)
    if step == FATEFUL_STEP and RANK == 1 and SCENE in ("loop", "pipeline", "uneven", "later-group", "mismatch"):
        print("the fault begins")
        if SCENE != "mismatch":
            time.sleep(999)


def exchange(ours, theirs):
    operations = [dist.P2POp(dist.isend, ours, 1 - RANK), dist.P2POp(dist.irecv, theirs, 1 - RANK)]
    for work in dist.batch_isend_irecv(operations):
        work.wait()


def gather_unevenly():
    parts = [torch.empty(size, device="cuda") for size in (3, 5)]
    dist.all_gather(parts, parts[RANK].clone())


def main():
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    gradients, received = torch.empty(8, device="cuda"), torch.empty(8, device="cuda")
    if SCENE in ("first-call", "slow"):
        print("the fault begins")
    dist.init_process_group("nccl")
    later = dist.new_group([0, 1]) if SCENE == "later-group" else None
    for step in range(STEPS):
        if SCENE == "uneven" and step == 3:
            gather_unevenly()
        load_batch(step)
        if SCENE in ("pipeline", "sound-pipeline"):
            exchange(gradients, received)
        if SCENE == "mismatch" and step == FATEFUL_STEP and RANK == 1:
            dist.broadcast(gradients, 0)
        if SCENE != "sound-pipeline":
            dist.all_reduce(gradients, group=later if step >= FATEFUL_STEP else None)
        torch.cuda.synchronize()
    dist.destroy_process_group()
    print("finished")


if __name__ == "__main__":
    main()
