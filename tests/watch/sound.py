"""Sound, awkward programs, which know nothing of allready. The arguments are a seed, seconds for each, and kinds.

Every rank prints a sum of all that it has received, which is the same in every run with the same arguments.
"""

import gc
import os
import random
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist


class Litter:
    """Only a collection frees it, and freeing a thread-local takes a lock of the interpreter's."""

    def __init__(self):
        self.cycle, self.local = self, threading.local()


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.tensor(index * index)


def together(value=1, group=None):
    tensor = torch.tensor([float(value)])
    dist.all_reduce(tensor, group=group)
    return tensor.item()


def for_a_while(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield


def garbage(chance, seconds):
    thresholds = gc.get_threshold()
    gc.set_threshold(chance.randint(5, 20))
    for _ in for_a_while(seconds):
        Litter()
    gc.set_threshold(*thresholds)
    return together()


def threads(chance, seconds):
    def work():
        for _ in range(200):
            Litter()
        torch.ones(9, requires_grad=True).sum().backward()

    count = chance.randint(2, 30)
    for _ in for_a_while(seconds):
        started = [threading.Thread(target=work) for _ in range(count)]
        for action in (threading.Thread.start, threading.Thread.join):
            for thread in started:
                action(thread)
    return together(count)


def loaders(method, chance, rounds):
    total = 0
    for _ in range(rounds):
        workers = chance.randint(1, 2)
        loader = torch.utils.data.DataLoader(Squares(), 4, num_workers=workers, multiprocessing_context=method)
        total += sum(together(batch.sum()) for batch in loader)
    return total


def forked_loaders(chance, seconds):
    return loaders("fork", chance, int(seconds))


def spawned_loaders(chance, seconds):
    return loaders("spawn", chance, 1 + int(seconds / 15))


def signals(chance, seconds):
    """Each that it sends itself must come once, to its own handler, while a timer interrupts every call."""
    caught, own = [], (signal.SIGURG, signal.SIGUSR1, signal.SIGTERM, signal.SIGCHLD)
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in own}
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    for _ in range(int(seconds * 10)):
        os.kill(os.getpid(), number := chance.choice(own))
        time.sleep(0.1)
        assert caught == [number], caught
        caught.clear()
    signal.setitimer(signal.ITIMER_REAL, 0)
    for number, handler in before.items():
        signal.signal(number, handler)
    return together()


def many_groups(chance, seconds):
    world = range(dist.get_world_size())
    members = [sorted(chance.sample(world, chance.randint(1, len(world)))) for _ in range(40)]
    groups, total = [(ranks, dist.new_group(ranks)) for ranks in members], 0
    for _ in range(int(seconds * 30)):
        ranks, group = chance.choice(groups)
        total += together(1, group) if dist.get_rank() in ranks else 0
        time.sleep(0.02)
    dist.barrier()
    for ranks, group in groups:
        if dist.get_rank() in ranks:
            dist.destroy_process_group(group)
    return total


def evaluation(chance, seconds):
    """On one rank, while the others wait."""
    if chance.randrange(dist.get_world_size()) == dist.get_rank():
        model = torch.nn.TransformerEncoderLayer(32, 4, 64)
        for _ in for_a_while(seconds):
            model(torch.randn(16, 4, 32)).square().mean().item()
    return together()


def pipeline(_, seconds):
    """Two ranks pass a tensor to and fro, while the others wait."""
    rank, tensor = dist.get_rank(), torch.zeros(1)
    for _ in range(int(seconds * 10) * (rank < 2)):
        if rank == 0:
            time.sleep(0.1)
            dist.send(tensor + 1, 1)
        dist.recv(tensor, 1 - rank)
        if rank == 1:
            dist.send(tensor, 0)
    return together(tensor)


def two_groups(_, seconds):
    """One half has far more work than the other."""
    half, world = dist.get_world_size() // 2, list(range(dist.get_world_size()))
    groups, is_second, total = (dist.new_group(world[:half]), dist.new_group(world[half:])), dist.get_rank() >= half, 0
    for _ in range(int(seconds * 10) if is_second else 5):
        time.sleep(0.1)
        total += together(1, groups[is_second])
    return together(total)


KINDS = {
    kind.__name__: kind
    for kind in (
        garbage,
        threads,
        forked_loaders,
        spawned_loaders,
        signals,
        many_groups,
        evaluation,
        pipeline,
        two_groups,
    )
}


def main():
    chance, seconds = random.Random(int(sys.argv[1])), float(sys.argv[2])
    dist.init_process_group("gloo")
    total = sum(KINDS[name](chance, seconds) for name in sys.argv[3:])
    dist.destroy_process_group()
    print(f"total {total} on rank {os.environ['RANK']}")


if __name__ == "__main__":
    main()
