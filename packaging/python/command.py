"""The commands that pip puts on PATH. Each becomes the real one, beside its libraries."""

import os
import signal
import sys


def become(name: str) -> None:
    # Python has ignored these two and may have set LC_CTYPE. `weft run` must not pass that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        if not any(entry.startswith(b"LC_CTYPE=") for entry in file.read().split(b"\0")):
            os.environ.pop("LC_CTYPE", None)
    program = os.path.join(os.path.dirname(__file__), "bin", name)
    os.execv(program, [program, *sys.argv[1:]])


def main() -> None:
    become("weft")


def nccl_bench() -> None:
    become("weft-nccl-bench")
