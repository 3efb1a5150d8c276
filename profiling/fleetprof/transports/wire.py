"""What carries a `fabric` connection: TCP, a ProxyCommand, or a channel of the jump host."""

import contextlib
import os
import socket
import subprocess
import threading
import time
from typing import Protocol

from fleetprof.transports import causes
from fleetprof.transports.sshconfig import Settings
from fleetprof.transports.stream import STALL_SECONDS, TAIL_BYTES, LinkError

_READ_AHEAD = 1 << 18
# Left alone, TCP takes a quarter of an hour to give up on a dead peer.
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    "TCP_KEEPIDLE": 5,
    "TCP_KEEPINTVL": 2,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": 10_000,
}


class Carrier(Protocol):
    def recv(self, size: int, /) -> bytes: ...
    def send(self, data: bytes, /) -> int: ...
    def settimeout(self, seconds: float, /) -> None: ...
    def close(self) -> None: ...


class Wire:
    """A socket as paramiko sees it, which reads ahead and gives up on a peer that takes nothing."""

    def __init__(self, carrier: Carrier) -> None:
        self._carrier = carrier
        self._ahead, self._taken = b"", 0
        self._closed = False  # paramiko reads this
        carrier.settimeout(STALL_SECONDS)

    def settimeout(self, seconds: float) -> None:
        """Ignored. paramiko would wake ten times a second, to see a close that wakes it anyway."""

    def recv(self, size: int) -> bytes:
        if self._taken >= len(self._ahead):
            self._ahead = b""  # kept, it would push each new buffer into fresh pages
            self._ahead, self._taken = self._carrier.recv(_READ_AHEAD), 0
        start, self._taken = self._taken, self._taken + size
        return self._ahead[start : self._taken]

    def send(self, data: bytes) -> int:
        try:
            return self._carrier.send(data)
        except TimeoutError:
            self.close()  # or paramiko would try for ever
            raise EOFError from None

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if isinstance(self._carrier, socket.socket):
            with contextlib.suppress(OSError):
                self._carrier.shutdown(socket.SHUT_RDWR)
        with contextlib.suppress(OSError, EOFError):
            self._carrier.close()

    def complaint(self) -> bytes:
        """What the carrier said about its own failure."""
        return b""


class ProxyWire(Wire):
    """paramiko's own ProxyCommand uses select, which fails above descriptor 1023."""

    def __init__(self, command: str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._child = subprocess.Popen(
                [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {command}"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        super().__init__(ours)
        self._tail = b""
        self._listener = threading.Thread(target=self._listen, name="proxy", daemon=True)
        self._listener.start()

    def close(self) -> None:
        super().close()
        self._listener.join(0.05)  # one that has failed may be about to say why
        self._child.terminate()

    def complaint(self) -> bytes:
        self._listener.join(0.5)
        return self._tail

    def _listen(self) -> None:
        assert self._child.stderr
        with self._child.stderr as errors:
            while data := errors.read(TAIL_BYTES):
                self._tail = (self._tail + data)[-TAIL_BYTES:]
        self._child.wait()


def dial(settings: Settings, deadline: float) -> Wire:
    """A wire to a host that has no jump host."""
    if command := settings.get("proxycommand"):
        return ProxyWire(settings.expand(command))
    families = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
    wanted = families.get(settings.get("addressfamily"), socket.AF_UNSPEC)
    try:
        places = socket.getaddrinfo(settings.hostname, settings.port, wanted, socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise causes.unknown_name() from None
    failure: LinkError = causes.unknown_name()
    for tried, (family, kind, _, _, address) in enumerate(places):
        with contextlib.ExitStack() as unless_connected:
            try:
                sock = unless_connected.enter_context(socket.socket(family, kind))
                sock.settimeout(max(0.01, deadline - time.monotonic()) / (len(places) - tried))
                sock.connect(address)
            except OSError as error:
                failure = causes.unreachable(
                    settings.port, error.strerror or "connection timed out"
                )
                continue
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _TCP_OPTIONS.items():
                if hasattr(socket, name):
                    sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
            unless_connected.pop_all()
            return Wire(sock)
    raise failure
