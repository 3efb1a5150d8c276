"""The supervisor's socket. It is abstract, so it needs no disk and shows on one host only."""

from __future__ import annotations

import socket
import sys

from ..protocol import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..protocol.commands import Command, Role
    from ..protocol.onhost import FromStub, ToStub
    from ..protocol.replies import Live, Reply
    from .loop import Loop
    from .scratch import Scratch

_LIVE_BACKLOG = 1 << 20


def _address(scratch: Scratch) -> str:
    return "\0fleetprof-" + scratch.about["token"]


def _is_trusted(link: socket.socket, scratch: Scratch) -> bool:
    # An abstract socket has no permissions of its own.
    credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[4:8], sys.byteorder) in (0, scratch.uid)


def listen(scratch: Scratch) -> socket.socket:
    door = socket.socket(socket.AF_UNIX)
    door.bind(_address(scratch))
    door.listen(1024)
    return door


def connect(scratch: Scratch) -> socket.socket | None:
    link = socket.socket(socket.AF_UNIX)
    if link.connect_ex(_address(scratch)) == 0 and _is_trusted(link, scratch):
        return link
    link.close()
    return None


class Peer:
    """A relay, or a launcher's rank. Nothing that it does can block the supervisor."""

    def __init__(self, link: socket.socket, server: Server) -> None:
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

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._server.loop.forget(self.link.fileno())
            self._server.peers.remove(self)
            self.link.close()

    def _on_ready(self) -> None:
        try:
            data = self.link.recv(1 << 18)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._decoder.feed(data)
        message: Any
        for message, _ in iter(self._decoder.take, None):
            self._server.on_message(self, message)
        if not data:
            self.close()


class Server:
    def __init__(
        self,
        door: socket.socket,
        scratch: Scratch,
        loop: Loop,
        on_message: Callable[[Peer, Command | FromStub], None],
    ) -> None:
        self.loop, self.on_message = loop, on_message
        self.peers: list[Peer] = []
        self._door, self._scratch = door, scratch
        door.setblocking(False)
        loop.watch(door.fileno(), self._admit)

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

    def flush(self) -> None:
        for peer in self.peers:
            if peer.unsent:
                peer.flush()

    def _admit(self) -> None:
        try:
            fd = self._door._accept()[0]  # type: ignore[attr-defined]  # see loader.start
        except (BlockingIOError, ConnectionError):
            return
        link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, fd)
        if _is_trusted(link, self._scratch):
            self.peers.append(Peer(link, self))
        else:
            link.close()
