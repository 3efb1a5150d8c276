"""`warm_stub.py SOCKET PROGRAM ARG...`: see tests/warm.py."""

import _socket
import marshal
import os
import sys

link = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
link.connect(sys.argv[1])
os.umask(umask := os.umask(0))
request = marshal.dumps((os.getpid(), sys.argv[2:], dict(os.environ), os.getcwd(), umask))
descriptors = b"".join(fd.to_bytes(4, sys.byteorder) for fd in range(3))
link.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
answer = link.recv(16)
if answer == b"cold":
    os.execv(sys.argv[2], sys.argv[2:])
if int(answer) < 0:
    os.kill(os.getpid(), -int(answer))
os._exit(int(answer))
