"""usage: one_fault.py FAULT eager|graphs

One rank of a job in which rank 2 has a fault, until it is ended. RANK and WORLD_SIZE say which.
The ranks meet in the present directory, where "faulted.RANK" appears when the fault begins.
"""

import os
import sys
import time

import torch
import torch.distributed as dist

FAULT, MODE = sys.argv[1:]
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
CYCLES_A_SECOND = 2_000_000_000


def collectives(fault: str, data: torch.Tensor, loss: torch.Tensor, other) -> None:
    if fault in ("slow-gpu", "stuck-gpu"):
        torch.cuda._sleep(int(CYCLES_A_SECOND * (0.3 if fault == "slow-gpu" else 60)))
    wrong = {"count": data[: len(data) // 2], "type": data.view(torch.int32)}
    dist.all_reduce(wrong.get(fault, data))
    if not fault.startswith("skip"):
        dist.all_reduce(loss, group=other)


def as_graph(step):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def main() -> None:
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    store = f"file://{os.getcwd()}/store"
    dist.init_process_group("nccl", init_method=store, rank=RANK, world_size=RANKS)
    other = dist.new_group() if FAULT == "skip-group" else None
    data, loss = torch.zeros(1 << 20, device="cuda"), torch.zeros(1, device="cuda")
    own_fault = FAULT if RANK == 2 else "none"
    steps = [lambda it=it: collectives(it, data, loss, other) for it in ("none", own_fault)]

    def pass_on() -> None:
        if RANK > 0:
            dist.recv(loss, RANK - 1)
        if RANK + 1 < RANKS:
            dist.send(loss, RANK + 1)

    # NCCL connects, and CUDA loads its kernels, at their first use.
    torch.cuda._sleep(1)
    steps[0]()
    if FAULT == "idle":
        pass_on()
    torch.cuda.synchronize()
    good, bad = [as_graph(it) for it in steps] if MODE == "graphs" else steps

    for number in range(10_000):
        if number == 8:
            open(f"faulted.{RANK}", "w").close()
            if FAULT == "idle":
                time.sleep(600 if RANK == 0 else 0)
                pass_on()
        if number >= 8 and own_fault == "slow-host":
            time.sleep(0.3)
        (bad if number == 8 or (number > 8 and FAULT == "slow-gpu") else good)()
        torch.cuda.synchronize()
        time.sleep(0.05)


if __name__ == "__main__":
    main()
