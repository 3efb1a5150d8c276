"""Maps a file of a FUSE mount as code, and then reads it for ever. Run it in `unshare -m`.

The server notes the pid behind each request in a log.
"""

import ctypes
import mmap
import os
import struct
import sys

LOOKUP, GETATTR, OPEN, READ, INIT = 1, 3, 14, 15, 26
UNANSWERED = 2, 36, 42
folder, log = sys.argv[1:]
device, app = os.open("/dev/fuse", os.O_RDWR), os.getpid()
options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % device
assert not ctypes.CDLL(None).mount(b"test", folder.encode(), b"fuse", 0, options)


def attributes(node):
    mode = 0o40755 if node == 1 else 0o100755
    return struct.pack("<6Q10I", node, 4096, 1, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def serve():
    while True:
        _, request, number, node, _, _, pid = struct.unpack_from(
            "<IIQQIII", os.read(device, 1 << 17)
        )
        with open(log, "a") as file:
            print(pid, file=file)
        if request in UNANSWERED or (request == READ and pid == app):
            continue
        reply = {
            INIT: struct.pack("<4I2HI", 7, 22, 0, 0, 8, 8, 4096),
            LOOKUP: struct.pack("<4Q2I", 2, 0, 0, 0, 0, 0) + attributes(2),
            GETATTR: struct.pack("<Q2I", 0, 0, 0) + attributes(node),
            OPEN: struct.pack("<Q2I", 0, 1, 0),  # for direct I/O
        }.get(request, b"")
        os.write(device, struct.pack("<IiQ", 16 + len(reply), 0 if reply else -38, number) + reply)


if not os.fork():
    serve()
os.close(device)
fd = os.open(folder + "/lib.so", os.O_RDONLY)
code = mmap.mmap(fd, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
os.read(fd, 1)
