"""`weft why` must name the rank of a DDP job that is late, and nobody while none is."""

import json
import os
import subprocess
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANK = int(os.environ["OMPI_COMM_WORLD_RANK"])
RANKS = int(os.environ["OMPI_COMM_WORLD_SIZE"])
LATE = RANKS // 2
WIDTH = 2048


def ask_why() -> subprocess.Popen:
    """Without the launcher's variables it asks this host, which has all the ranks."""
    weft = os.path.join(os.environ["TEST_BUILD"], "weft")
    command = [weft, "why", "--json", "--job", os.environ["PMIX_NAMESPACE"]]
    alone = {name: value for name, value in os.environ.items() if not name.startswith("OMPI_")}
    return subprocess.Popen(command, env=alone, stdout=subprocess.PIPE)


def verdict_on(model: torch.nn.Module, delay) -> dict:
    """Trains until rank 0 has its answer. The late rank calls `delay` before each step."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    asking, step, done = None, 0, torch.zeros(1).cuda()
    while done.item() == 0:
        if RANK == LATE:
            delay()
        optimizer.zero_grad()
        model(torch.randn(8, WIDTH, device="cuda")).square().mean().backward()
        optimizer.step()
        step += 1
        if RANK == 0 and step == 2:
            asking = ask_why()
        done.fill_(asking is not None and asking.poll() is not None)
        dist.all_reduce(done)
    return json.load(asking.stdout)["findings"][0] if RANK == 0 else {}


def main() -> None:
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    store = f"file://{os.environ['TMPDIR']}/store"
    dist.init_process_group("nccl", init_method=store, rank=RANK, world_size=RANKS)
    model = DistributedDataParallel(torch.nn.Linear(WIDTH, WIDTH).cuda())
    cases = [
        ("a rank that is slow to load its data", lambda: time.sleep(0.3), "late", [LATE]),
        ("a rank that stays away", lambda: time.sleep(4), "late", [LATE]),
    ]
    # Several ranks take their turns on one GPU in a fixed order, and then the last is late.
    if RANKS <= 2 * torch.cuda.device_count():
        cases.append(("no rank is blamed in a healthy job", lambda: None, "healthy", []))
    for number, (name, delay, kind, ranks) in enumerate(cases, 1):
        finding = verdict_on(model, delay)
        if RANK == 0:
            right = finding["kind"] == kind and [it["rank"] for it in finding["processes"]] == ranks
            print(f"{'ok' if right else 'not ok'} {number} - {name}")
            print("\n".join(f"# {line}" for line in [finding["summary"], *finding["evidence"]]))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
