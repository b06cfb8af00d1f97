"""The `weft` that pip puts on PATH. It becomes the real one, which lies beside its libraries."""

import os
import signal
import sys


def main() -> None:
    # Python has ignored these two and may have set LC_CTYPE. `weft run` must not pass that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        if not any(entry.startswith(b"LC_CTYPE=") for entry in file.read().split(b"\0")):
            os.environ.pop("LC_CTYPE", None)
    program = os.path.join(os.path.dirname(__file__), "bin", "weft")
    os.execv(program, [program, *sys.argv[1:]])
