"""The ranks of a job as threads of this process, one on each host of `on-wire`.

Processes that share a GPU are time-sliced, and threads are not. As in weft-nccl-bench, each rank
has private copies of NCCL and of its plugin, which NCCL takes for a host.
"""

import ctypes
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

# Connecting later would wait for the other ranks' kernels, and each stream needs its own queue.
os.environ.update(NCCL_RUNTIME_CONNECT="0", CUDA_DEVICE_MAX_CONNECTIONS="32", NCCL_RAS_ENABLE="0")

import torch  # noqa: E402

HOSTS = [int(thread) for thread in os.environ["TEST_HOSTS"].split()]
PLUGIN = os.environ["NCCL_NET_PLUGIN"]
NCCL_BFLOAT16, NCCL_SUM = 9, 0


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def enter(host: int) -> None:
    os.unshare(os.CLONE_FS)
    for kind in ("net", "mnt"):
        with open(f"/proc/{host}/ns/{kind}") as namespace:
            os.setns(namespace)
    os.sched_setaffinity(0, os.sched_getaffinity(host))
    torch.cuda.set_device(0)


def private_copy(path: str) -> str:
    copy = os.memfd_create(os.path.basename(path))
    with open(path, "rb") as original:
        while os.sendfile(copy, original.fileno(), None, 1 << 30) > 0:
            pass
    return f"/proc/self/fd/{copy}"


def pytorchs_nccl() -> str:
    with open("/proc/self/maps") as maps:
        return next(line.split()[-1] for line in maps if "/libnccl.so" in line)


def check(result: int) -> None:
    assert result == 0, f"NCCL has failed with {result}"


STREAMS = [torch.cuda.Stream() for _ in HOSTS]
THREADS = [ThreadPoolExecutor(1, initializer=enter, initargs=[host]) for host in HOSTS]


class Job:
    """One communicator over all hosts, on the network "Socket" or "Libfabric"."""

    def __init__(self, network: str):
        self.libraries = [
            thread.submit(self.load, rank, network).result() for rank, thread in enumerate(THREADS)
        ]
        self.communicators = [ctypes.c_void_p() for _ in HOSTS]
        unique = UniqueId()
        check(THREADS[0].submit(self.libraries[0].ncclGetUniqueId, ctypes.byref(unique)).result())
        for joining in [it.submit(self.join, rank, unique) for rank, it in enumerate(THREADS)]:
            joining.result()

    @staticmethod
    def load(rank: int, network: str) -> ctypes.CDLL:
        plugin = "none" if network == "Socket" else private_copy(PLUGIN)
        os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_NET=network, NCCL_NET_PLUGIN=plugin)
        nccl = ctypes.CDLL(private_copy(pytorchs_nccl()), os.RTLD_LOCAL | os.RTLD_DEEPBIND)
        # A communicator of one rank makes the copy read those variables now.
        check(nccl.ncclCommInitAll(ctypes.byref(ctypes.c_void_p()), 1, None))
        return nccl

    def join(self, rank: int, unique: UniqueId) -> None:
        communicator = ctypes.byref(self.communicators[rank])
        check(self.libraries[rank].ncclCommInitRank(communicator, len(HOSTS), unique, rank))

    def all_reduce(self, rank: int, source: torch.Tensor, target: torch.Tensor) -> None:
        """Sums bf16 on the rank's stream."""
        buffers = [ctypes.c_void_p(it.data_ptr()) for it in (source, target)]
        count, stream = ctypes.c_size_t(source.numel()), ctypes.c_void_p(STREAMS[rank].cuda_stream)
        check(
            self.libraries[rank].ncclAllReduce(
                *buffers, count, NCCL_BFLOAT16, NCCL_SUM, self.communicators[rank], stream
            )
        )


def compare(title: str, work, rounds: int) -> dict:
    """Prints the time of `work(job)` on each network, in turns. Returns what it last gave."""
    jobs = {"Socket": Job("Socket"), "Weft": Job("Libfabric")}
    os.sched_setaffinity(0, os.sched_getaffinity(HOSTS[0]))
    seconds, results = {name: [] for name in jobs}, {}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            results[name] = work(job)
            torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    for name, median in medians.items():
        spread = (max(seconds[name][1:]) - min(seconds[name][1:])) / median
        print(
            f"# {title}, {name}: {median * 1000:.2f} ms, spread {spread:.0%},"
            f" {medians['Socket'] / median:.2f} times Socket",
            flush=True,
        )
    return results
