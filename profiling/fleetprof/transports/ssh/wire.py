"""What carries a `fabric` connection: TCP, a ProxyCommand, or a channel of the jump host."""

import contextlib
import os
import socket
import threading
import time

from paramiko import Channel

from fleetprof.transports.process import ProcessStream
from fleetprof.transports.ssh import causes
from fleetprof.transports.ssh.config import Settings
from fleetprof.transports.stream import STALL_SECONDS, LinkError

_READ_AHEAD = 1 << 18
# Left alone, TCP takes a quarter of an hour to give up on a dead peer.
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    "TCP_KEEPIDLE": 5,
    "TCP_KEEPINTVL": 2,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": 10_000,
}


class SharedSocket:
    """A socket that one thread may close while others use it.

    A closed descriptor's number goes to the next file that is opened, and a call still under way
    would then act on that file. So `close` wakes such calls, and waits for them to return.
    """

    def __init__(self, sock: socket.socket, timeout: float) -> None:
        self._sock = sock
        sock.settimeout(timeout)
        # Re-entrant, since a paramiko channel sends when the garbage collector takes it.
        self._reading, self._writing = threading.RLock(), threading.RLock()

    def recv(self, size: int) -> bytes:
        with self._reading:
            return self._sock.recv(size)

    def send(self, data: bytes) -> int:
        with self._writing:
            return self._sock.send(data)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._sock.shutdown(socket.SHUT_RDWR)
        with self._reading, self._writing:
            self._sock.close()


class _Proxy(ProcessStream):
    """paramiko's own ProxyCommand uses select, which fails above descriptor 1023."""

    def recv(self, size: int) -> bytes:
        return self.read(STALL_SECONDS)

    def send(self, data: bytes) -> int:
        self.write(data)
        return len(data)


class Wire:
    """A socket as paramiko sees it, which reads ahead and gives up on a peer that takes nothing."""

    def __init__(self, carrier: SharedSocket | Channel | _Proxy) -> None:
        self._carrier = carrier
        self._ahead, self._taken = b"", 0
        self._closed = False  # paramiko reads this
        if isinstance(carrier, Channel):
            carrier.settimeout(STALL_SECONDS)

    def settimeout(self, seconds: float) -> None:
        """Ignored. paramiko would wake ten times a second, to see a close that wakes it anyway."""

    def recv(self, size: int) -> bytes:
        if self._taken >= len(self._ahead):
            self._ahead = b""  # freed first, so that the next buffer reuses its pages
            self._ahead, self._taken = self._carrier.recv(_READ_AHEAD), 0
        start, self._taken = self._taken, self._taken + size
        return self._ahead[start : self._taken]

    def send(self, data: bytes) -> int:
        try:
            return self._carrier.send(data)
        except (TimeoutError, LinkError):
            self.close()  # paramiko retries a timeout for ever
            raise EOFError from None

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with contextlib.suppress(OSError, EOFError):
            self._carrier.close()

    def complaint(self) -> bytes:
        """What a ProxyCommand said about its own failure."""
        return self._carrier.stderr if isinstance(self._carrier, _Proxy) else b""


def dial(settings: Settings, deadline: float) -> Wire:
    """A wire to a host that has no jump host."""
    if command := settings.get("proxycommand"):
        shell = os.environ.get("SHELL") or "/bin/sh"
        return Wire(_Proxy([shell, "-c", f"exec {settings.expand(command)}"], patience=0))
    families = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
    wanted = families.get(settings.get("addressfamily"), socket.AF_UNSPEC)
    try:
        places = socket.getaddrinfo(settings.hostname, settings.port, wanted, socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise causes.unknown_name() from None
    for tried, (family, kind, _, _, address) in enumerate(places):
        try:
            with socket.socket(family, kind) as sock:
                sock.settimeout(max(0.01, deadline - time.monotonic()) / (len(places) - tried))
                sock.connect(address)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for name, value in _TCP_OPTIONS.items():
                    if hasattr(socket, name):
                        sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
                return Wire(SharedSocket(sock.dup(), STALL_SECONDS))
        except OSError as error:
            reason = error.strerror or "connection timed out"
    raise causes.unreachable(settings.port, reason)
