"""A tensor-parallel model must give what the whole model gives, with equal bits on all ranks."""

import os

import torch
import torch.distributed as dist

RANK = int(os.environ["OMPI_COMM_WORLD_RANK"])
RANKS = int(os.environ["OMPI_COMM_WORLD_SIZE"])
# Each layer makes one all-reduce of 16 KiB.
WIDTH, HIDDEN, BATCH, LAYERS, TOKENS = 1024, 2048, 4, 32, 8


def decode(layers, state, reduce):
    for up, down in layers:
        part = torch.tanh(state @ up) @ down
        reduce(part)
        state = torch.nn.functional.layer_norm(state + part, (WIDTH,))
    return state


def run_on(network, layers, state):
    os.environ["NCCL_NET"] = network
    store = f"file://{os.environ['TMPDIR']}/store-{network}"
    dist.init_process_group("nccl", init_method=store, rank=RANK, world_size=RANKS)
    shards = [(up.chunk(RANKS, 1)[RANK], down.chunk(RANKS, 0)[RANK]) for up, down in layers]
    result = decode(shards, state, dist.all_reduce)
    results = [torch.empty_like(result) for _ in range(RANKS)]
    dist.all_gather(results, result)
    assert all(torch.equal(other, result) for other in results)
    for _ in range(TOKENS):
        assert torch.equal(decode(shards, state, dist.all_reduce), result)
    dist.destroy_process_group()
    return result


def main():
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    torch.manual_seed(0)
    layers = [
        (torch.randn(WIDTH, HIDDEN).cuda() / WIDTH**0.5, torch.randn(HIDDEN, WIDTH).cuda() / 100)
        for _ in range(LAYERS)
    ]
    state = torch.randn(BATCH, WIDTH).cuda()
    expected = decode(layers, state, lambda part: None)
    for number, network in enumerate(["Libfabric", "Socket"], 1):
        result = run_on(network, layers, state)
        torch.testing.assert_close(result, expected, rtol=0, atol=1e-3)
        if RANK == 0:
            print(f"ok {number} - the model is right on {network}")


if __name__ == "__main__":
    main()
