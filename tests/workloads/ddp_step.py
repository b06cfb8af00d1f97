"""usage: ddp_step.py ROUNDS STEPS VARIABLE=VALUE...

The time for a step of DDP under each of the settings, which take turns. The first is the baseline.
RANK and WORLD_SIZE say which rank this is. The ranks meet in the present directory.
"""

import gc
import os
import statistics
import sys
import time
from unittest import mock

import torch
import torch.distributed as dist
from language_model import Training
from torch.nn.parallel import DistributedDataParallel

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
ROUNDS, STEPS, SETTINGS = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]


def time_steps(training: Training, store: str) -> float:
    """NCCL and Weft read their settings again for a process's only communicator."""
    dist.init_process_group("nccl", init_method=store, rank=RANK, world_size=RANKS)
    model = DistributedDataParallel(training.model, init_sync=False)
    times = []
    for _ in range(2 + STEPS):  # DDP forms its buckets in the first two
        start = time.perf_counter()
        assert training.step(model).isfinite()
        times.append(time.perf_counter() - start)
    del model
    gc.collect()
    dist.destroy_process_group()
    return statistics.median(times[2:])


def main() -> None:
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    training = Training(seed=RANK)
    seconds = {setting: [] for setting in SETTINGS}
    for turn, setting in enumerate(SETTINGS * ROUNDS):
        with mock.patch.dict(os.environ, [setting.split("=", 1)]):
            seconds[setting].append(time_steps(training, f"file://{os.getcwd()}/store{turn}"))
    checksum = sum(weight.double().sum().item() for weight in training.model.parameters())
    store = dist.FileStore("checksums", RANKS)
    store.set(str(RANK), repr(checksum))
    assert all(float(store.get(str(rank))) == checksum for rank in range(RANKS))
    if RANK > 0:
        return
    baseline = statistics.median(seconds[SETTINGS[0]])
    for setting, times in seconds.items():
        median = statistics.median(times)
        spread = (max(times) - min(times)) / median
        print(
            f"# A step under {setting}: {median * 1000:.1f} ms, spread {spread:.1%},"
            f" {baseline / median:.3f} times as fast"
        )
    print("ok 1 - the ranks end with the same weights")


if __name__ == "__main__":
    main()
