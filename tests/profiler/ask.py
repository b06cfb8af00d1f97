"""usage: ask.py report                  prints what this host's process tells its own user
       ask.py stranger ADDRESS PORT   asks without the secret, and prints what comes back
"""

import socket
import sys

if sys.argv[1] == "report":
    name = next(it.split()[-1] for it in open("/proc/net/unix") if "@weft/" in it)
    stream = socket.socket(socket.AF_UNIX)
    stream.connect("\0" + name[1:])
else:
    stream = socket.create_connection((sys.argv[2], int(sys.argv[3])))
    stream.sendall(b"?report 256 1\n")
sys.stdout.buffer.write(stream.makefile("rb").read())
