"""Asking the kernel about sockets and addresses, as `ss` and `ip` do. It needs no rights."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

ROUTE, SOCK_DIAG = 0, 4
_HEADER, _ATTRIBUTE = struct.Struct("=IHHII"), struct.Struct("=HH")
_REQUEST, _DUMP, _ERROR, _DONE = 1, 0x300, 2, 3
_CLONE_NEWNET = 0x40000000
_MAPPED_V4 = bytes(10) + b"\xff\xff"


class Netlink:
    """What the kernel refuses has no replies."""

    def __init__(self, protocol: int, inside: int | None = None) -> None:
        """`inside` is a process in another network namespace, which only root may enter."""
        self._link: socket.socket | None = None
        self._sequence = 0
        if inside is None:
            self._open(protocol)
        else:
            import threading

            # A socket stays in the namespace in which it was made, and a thread need not return.
            thread = threading.Thread(target=self._open_inside, args=(protocol, inside))
            with suppress(RuntimeError):
                thread.start()
                thread.join()

    def _open(self, protocol: int) -> None:
        with suppress(OSError):
            self._link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
            self._link.setblocking(False)  # the kernel has replied by the time that we read

    def _open_inside(self, protocol: int, pid: int) -> None:
        with suppress(OSError, ImportError), open(f"/proc/{pid}/ns/net", "rb") as namespace:
            import ctypes

            if ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0:
                self._open(protocol)

    @property
    def is_open(self) -> bool:
        return self._link is not None

    def ask(self, kind: int, body: bytes, is_dump: bool = False) -> list[bytes]:
        replies: list[bytes] = []
        if self._link is None:
            return replies
        self._sequence = self._sequence + 1 & 0xFFFFFFFF
        flags = _REQUEST | _DUMP if is_dump else _REQUEST
        with suppress(OSError):
            self._link.send(_HEADER.pack(16 + len(body), kind, flags, self._sequence, 0) + body)
            while is_dump or not replies:
                data, at = self._link.recv(32768), 0
                while at < len(data):
                    size, answer, _, sequence, _ = _HEADER.unpack_from(data, at)
                    if sequence == self._sequence:
                        if answer in (_ERROR, _DONE):
                            return replies
                        replies.append(data[at + 16 : at + size])
                    at += max(16, size + 3 & ~3)
        return replies

    def close(self) -> None:
        if self._link:
            self._link.close()
            self._link = None


def attributes(reply: bytes, at: int) -> dict[int, bytes]:
    found = {}
    while at + 4 <= len(reply):
        size, kind = _ATTRIBUTE.unpack_from(reply, at)
        found[kind] = reply[at + 4 : at + size]
        at += max(4, size + 3 & ~3)
    return found


def address_text(family: int, raw: bytes) -> str:
    """An IPv4 address is spelt alike on either kind of socket, so that two ends can be matched."""
    if family == socket.AF_INET6 and not raw.startswith(_MAPPED_V4):
        return socket.inet_ntop(socket.AF_INET6, raw)
    return socket.inet_ntoa(raw[:4] if family == socket.AF_INET else raw[12:])


def own_addresses() -> Iterator[str]:
    """The host's, without those of loopback and those that are local to an IPv6 link."""
    get_address, address, local, link_scope = 22, 1, 2, 253
    link = Netlink(ROUTE)
    replies = link.ask(get_address, bytes(8), is_dump=True)
    link.close()
    for reply in replies:
        family, scope, found = reply[0], reply[3], attributes(reply, 8)
        raw = found.get(local) or found.get(address)
        if raw and family in (socket.AF_INET, socket.AF_INET6):
            text = address_text(family, raw)
            if not text.startswith("127.") and (family == socket.AF_INET or scope < link_scope):
                yield text


def namespace_of(pid: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/ns/net")
    except OSError:
        return ""
