"""The time for one token of a tensor-parallel model, which makes 64 all-reduces of 16 KiB."""

import os

from thread_ranks import HOSTS, STREAMS, compare, torch

WIDTH, HIDDEN, BATCH, LAYERS = 4096, 4096, 2, 64
RANKS = len(HOSTS)


def random(rows: int, columns: int, scale: float) -> torch.Tensor:
    return torch.randn(rows, columns, device="cuda", dtype=torch.bfloat16) * scale


torch.manual_seed(0)
FIRST_STATE = random(BATCH, WIDTH, 1)
SHARDS = [
    [
        (random(WIDTH, HIDDEN // RANKS, WIDTH**-0.5), random(HIDDEN // RANKS, WIDTH, 0.002))
        for _ in range(RANKS)
    ]
    for _ in range(LAYERS)
]


def decode(reduce) -> list[torch.Tensor]:
    """Each rank's last state. `reduce` sums the ranks' parts in place."""
    states = [FIRST_STATE] * RANKS
    for layer in SHARDS:
        parts = []
        for state, (up, down), stream in zip(states, layer, STREAMS):
            with torch.cuda.stream(stream):
                parts.append(torch.addmm(state, torch.tanh(state @ up), down, beta=1 / RANKS))
        reduce(parts)
        states = parts
    return states


def sum_without_nccl(parts: list[torch.Tensor]) -> None:
    torch.cuda.synchronize()
    total = torch.stack(parts).sum(0)
    for part in parts:
        part.copy_(total)
    torch.cuda.synchronize()


def token_on(job) -> list[torch.Tensor]:
    return decode(lambda parts: [job.all_reduce(rank, it, it) for rank, it in enumerate(parts)])


# This also loads the kernels and fills the allocator, which would wait for NCCL's kernels later.
torch.cuda.synchronize()
expected = decode(sum_without_nccl)[0].float()
for states in compare(f"A token on {RANKS} hosts", token_on, rounds=9).values():
    assert all(torch.equal(state, states[0]) for state in states)
    assert (states[0].float() - expected).norm() < 0.1 * expected.norm()
print("ok 1 - all ranks end in the same state, near that of the model without NCCL", flush=True)
os._exit(0)  # the copies of NCCL still have their threads
