"""usage: preempted.py PLUGIN stay|unload

A job that saves a checkpoint on SIGTERM. It loads the plugin as NCCL does, and is then pre-empted.
"""
import ctypes
import os
import signal
import sys

libc = ctypes.CDLL(None)


class Table(ctypes.Structure):
    """The start of ncclNetPlugin_v10."""

    _fields_ = [
        ("name", ctypes.c_char_p),
        ("init", ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)),
        ("devices", ctypes.c_void_p),
        ("properties", ctypes.c_void_p),
        ("listen", ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)),
    ]


def signal_state():
    """As the kernel has it: Python's getsignal would not see another library's handler."""
    state = {"mask": signal.pthread_sigmask(signal.SIG_BLOCK, [])}
    record = (ctypes.c_void_p * 32)()  # a sigaction or a stack_t, which begin with an address
    for number in signal.valid_signals():
        libc.sigaction(number, None, record)
        state[number] = record[0]
    libc.sigaltstack(None, record)
    state["stack"] = record[0]
    return state


def expect(before):
    changed = [name for name, value in signal_state().items() if value != before[name]]
    assert not changed, f"changed: {changed}"


def save_checkpoint(*_):
    print("saved a checkpoint")
    sys.exit(0)


signal.signal(signal.SIGTERM, save_checkpoint)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
state = signal_state()

plugin = ctypes.CDLL(sys.argv[1])
table = Table.in_dll(plugin, "ncclNetPlugin_v10")
assert table.init(None, None) == 0
# This starts the plugin's threads.
assert table.listen(0, ctypes.create_string_buffer(128), ctypes.create_string_buffer(8)) == 0
expect(state)

if sys.argv[2] == "unload":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a change since the loading must stay too
    state = signal_state()
    assert libc.dlclose(ctypes.c_void_p(plugin._handle)) == 0
    expect(state)

os.kill(os.getpid(), signal.SIGTERM)
sys.exit("the handler did not run")
