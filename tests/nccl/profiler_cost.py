"""Prints the median microseconds of an 8 B all-reduce, and of a DDP step.

RANK and WORLD_SIZE say which rank this is. The ranks meet in the present directory.
With TEST_GRAPH, the all-reduces are replayed from a graph.
"""

import os
import statistics
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
WIDTH = 2048
IN_A_GRAPH = 50


def microseconds(work, repeats: int) -> float:
    times = []
    for _ in range(15):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - began) / repeats * 1e6)
    return statistics.median(times)


def main() -> None:
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    store = f"file://{os.getcwd()}/store"
    dist.init_process_group("nccl", init_method=store, rank=RANK, world_size=RANKS)
    layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(8)]
    model = DistributedDataParallel(torch.nn.Sequential(*layers).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    batch, small = torch.randn(1024, WIDTH, device="cuda"), torch.zeros(2, device="cuda")

    def train() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    # On one host, rapid collectives end the kernel times, so they come last.
    step = microseconds(train, 3)
    graph = torch.cuda.CUDAGraph()
    if os.environ.get("TEST_GRAPH"):
        with torch.cuda.graph(graph):
            for _ in range(IN_A_GRAPH):
                dist.all_reduce(small)
        reduce = microseconds(graph.replay, 4) / IN_A_GRAPH
    else:
        reduce = microseconds(lambda: dist.all_reduce(small), 500)
    if RANK == 0:
        print(f"{reduce:.2f} {step:.0f}", flush=True)
    del graph
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
