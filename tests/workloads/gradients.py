"""The time for a 64 MiB all-reduce of a real model's bf16 gradients, on two hosts."""

import os

from thread_ranks import HOSTS, compare, torch
from language_model import Training

COUNT = 32 << 20


def next_gradients(training: Training) -> torch.Tensor:
    training.step()
    layers = training.model.layers
    return torch.cat([weight.grad.flatten() for weight in layers.parameters()])[-COUNT:]


training = Training(seed=0)
losses = [training.step() for _ in range(200)]
print(f"# The loss has gone from {losses[0]:.2f} to {losses[-1]:.2f} in 200 steps")
gradients = [next_gradients(training) for _ in HOSTS]
sums = {}


def reduce_on(job) -> list[torch.Tensor]:
    if job not in sums:
        sums[job] = [torch.empty_like(it) for it in gradients]
    for rank, target in enumerate(sums[job]):
        job.all_reduce(rank, gradients[rank], target)
    return sums[job]


# A sum of two terms does not depend on their order.
first, second = gradients
expected = (first + second).view(torch.int16)
for totals in compare("64 MiB of gradients", reduce_on, rounds=7).values():
    assert all(torch.equal(it.view(torch.int16), expected) for it in totals)
print("ok 1 - the sums are right bit for bit, on Weft as on Socket", flush=True)
os._exit(0)  # the copies of NCCL still have their threads
