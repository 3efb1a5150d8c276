"""Holds a launch script just before its command, so that collectors miss nothing.

The script writes its pid to descriptor 9, reads a line, and writes one back as it goes on. If the
supervisor dies first, it reads nothing and launches nothing.
"""

import socket
import struct
import time

from fleetprof.agent.loop import Loop

FD = 9
_SO_TIMESTAMP = 29


class Gate:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.their_fd = theirs.detach()
        # The kernel stamps the reply, so the start is known however late we get to read it.
        self._ours.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self.pid: int | None = None
        self.passed: float | None = None
        self.is_closed = False
        self._opened = 0.0
        self.listen()

    def open(self) -> None:
        self._opened = time.monotonic()
        try:
            self._ours.send(b"\n")
        except OSError:
            self.close()
        else:
            self._loop.forget(self._ours.fileno())

    def listen(self) -> None:
        """The reply to `open` is stamped by the kernel, so it need not be read at once."""
        if not self.is_closed:
            self._loop.watch(self._ours.fileno(), self._read)

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._loop.forget(self._ours.fileno())
            self._ours.close()

    def _read(self) -> None:
        try:
            data, stamps, _, _ = self._ours.recvmsg(64, 64)
        except OSError:
            data = b""
        if data.strip().isdigit():
            self.pid = int(data)
            return
        if data:
            self.passed = now = time.monotonic()
            if stamps and len(stamps[0][2]) == struct.calcsize("ll"):
                seconds, micros = struct.unpack("ll", stamps[0][2])
                stamped = now - (time.time() - seconds - micros / 1e6)
                # If the wall clock has stepped meanwhile, the opening is the best that we know.
                self.passed = stamped if self._opened <= stamped <= now else self._opened
        self.close()
