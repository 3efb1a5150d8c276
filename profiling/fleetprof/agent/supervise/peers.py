"""The supervisor's socket. It is abstract, so it needs no disk and shows on one host only."""

import os
import signal
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from fleetprof.agent.loop import Loop, Steps, now, until
from fleetprof.agent.processes import procfs
from fleetprof.agent.scratch import Scratch
from fleetprof.protocol import VERSION, wire
from fleetprof.protocol.commands import Command, Role
from fleetprof.protocol.onhost import FromStub, Json, ToStub
from fleetprof.protocol.replies import Live, Reply

_LIVE_BACKLOG = 1 << 20
_WAKING_SECONDS = 1


def address(scratch: Scratch) -> str:
    """With the version in it, an agent never reaches a supervisor that speaks another."""
    return f"fleetprof-{VERSION}-{scratch.about['token']}"


def _pid_and_uid(link: socket.socket) -> tuple[int, int]:
    pid, uid, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


def _is_trusted(link: socket.socket, scratch: Scratch) -> bool:
    # An abstract socket has no permissions of its own.
    return _pid_and_uid(link)[1] in (0, scratch.uid)


def listen(scratch: Scratch) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("\0" + address(scratch))
    listener.listen(1024)
    return listener


def connect(scratch: Scratch) -> socket.socket | None:
    link = socket.socket(socket.AF_UNIX)
    if link.connect_ex("\0" + address(scratch)) == 0 and _is_trusted(link, scratch):
        return link
    link.close()
    return None


class Peer:
    """A relay, or a launcher's rank. Nothing that it does can block the supervisor."""

    def __init__(self, link: socket.socket, server: "Server") -> None:
        self.link, self._server = link, server
        self.role: Role | None = None  # set once it follows the journal
        self.is_open = True
        self.app_pid: int | None = None  # these two are what a stub has reported
        self.app_code: int | None = None
        self.unsent = bytearray()
        self._decoder = wire.Decoder()
        self._blocked = False
        link.setblocking(False)
        server.loop.watch(link.fileno(), self._on_ready)

    def send(self, message: Reply | ToStub) -> None:
        self.unsent += wire.encode(message)

    def flush(self) -> None:
        try:
            del self.unsent[: self.link.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            del self.unsent[:]  # what it sent before it went is still to be read
        if self._blocked != bool(self.unsent):
            self._blocked = bool(self.unsent)
            self._server.loop.watch(self.link.fileno(), self._on_ready, self._blocked)

    def _on_ready(self) -> None:
        try:
            data = self.link.recv(1 << 18)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._decoder.feed(data)
        message: Json
        for message, _ in iter(self._decoder.take, None):
            self._server.on_message(self, message)
        if not data:
            self.is_open = False
            self._server.loop.forget(self.link.fileno())
            self._server.peers.remove(self)
            self.link.close()


class Server:
    def __init__(
        self,
        listener: socket.socket,
        scratch: Scratch,
        loop: Loop,
        on_message: Callable[[Peer, Command | FromStub], None],
    ) -> None:
        self.loop, self.on_message = loop, on_message
        self.peers: list[Peer] = []
        self._listener, self._scratch = listener, scratch
        self._awake_at = 0.0
        listener.setblocking(False)
        loop.watch(listener.fileno(), self._admit)

    def publish(self, line: bytes) -> None:
        for peer in self.peers:
            if peer.role:
                peer.unsent += line

    def publish_live(self, message: Live) -> None:
        """Samples are on disk too, so a slow reader just misses some, and is told."""
        for peer in self.peers:
            if peer.role in ("controller", "detached"):
                peer.send(message if len(peer.unsent) < _LIVE_BACKLOG else {"e": "dropped"})

    def roles(self) -> list[Role]:
        return [peer.role for peer in self.peers if peer.role]

    def wake_relays(self) -> None:
        """A stopped one would stand for its controller for ever, and outlive the run."""
        for peer in self.peers:
            pid = _pid_and_uid(peer.link)[0] if peer.role else 0
            if pid and procfs.state(pid) == b"T":
                with suppress(OSError):
                    os.kill(pid, signal.SIGCONT)
                    self._awake_at = now() + _WAKING_SECONDS

    def tell_roles(self, asker: Peer) -> Steps[None]:
        """A relay that was just woken needs a moment to see whether its controller has gone."""
        self.wake_relays()
        yield from until(lambda: not self.roles(), self._awake_at - now())
        if asker.is_open:
            asker.send({"e": "roles", "roles": self.roles()})

    def flush(self) -> None:
        for peer in self.peers:
            if peer.unsent:
                peer.flush()

    def _admit(self) -> None:
        try:
            link = self._listener.accept()[0]
        except (BlockingIOError, ConnectionError):
            return
        if _is_trusted(link, self._scratch):
            self.peers.append(Peer(link, self))
        else:
            link.close()
