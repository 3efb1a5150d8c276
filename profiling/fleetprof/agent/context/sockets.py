"""Finding the socket behind a descriptor."""

import os
import socket
import struct
from collections import namedtuple

from fleetprof.agent import files
from fleetprof.agent.context import inet, netlink
from fleetprof.agent.context.pacing import Allowance, Cache

# `path` is the server's. `has_unread` says that the other end has yet to read what this one sent.
UnixSocket = namedtuple("UnixSocket", "path peer_inode is_server is_listening has_unread")
UNIX = (socket.AF_UNIX, 0)
_KINDS = {
    b"TCP": (socket.AF_INET, socket.IPPROTO_TCP),
    b"TCPv6": (socket.AF_INET6, socket.IPPROTO_TCP),
    b"UDP": (socket.AF_INET, socket.IPPROTO_UDP),
    b"UDPv6": (socket.AF_INET6, socket.IPPROTO_UDP),
    b"UNIX": UNIX,
    b"UNIX-STREAM": UNIX,
}
_UNIX_REQUEST = struct.Struct("=B3xIIIq")
_NAME, _PEER, _QUEUES = 0, 2, 4
_SHOWN = 1 << _NAME | 1 << _PEER | 1 << _QUEUES
_MOST_KNOWN, _MOST_NAMESPACES = 20_000, 16


class _Namespace:
    def __init__(self, inside: int | None) -> None:
        self.link = netlink.Netlink(netlink.SOCK_DIAG, inside)
        self.dumps: dict[tuple[int, int], dict[int, bytes]] = {}
        self.listening: dict[tuple[int, int], set[int | None]] = {}


class Sockets:
    def __init__(self) -> None:
        self.known: dict[int, inet.InetSocket] = {}  # by inode, the oldest first
        self._namespaces: dict[str, _Namespace] = {}
        self._own = netlink.namespace_of(os.getpid())
        self._namespace_names, self._kinds = Cache(1.0), Cache(30.0)
        self._allowance = Allowance(0.003, 0.04)
        ports = files.peek("/proc/sys/net/ipv4/ip_local_port_range").split() or [b"32768", b"60999"]
        self._ephemeral = range(int(ports[0]), int(ports[1]) + 1)

    def kind_of(self, pid: int, fd: int, inode: int) -> tuple[int, int] | None:
        """Its family and protocol, if it is of a kind that we know."""
        kind: tuple[int, int] | None = self._kinds.get(inode, _kind_of, pid, fd)
        return kind

    def can_see(self, pid: int) -> bool:
        return self._namespace(pid).link.is_open

    def inet(
        self, pid: int, inode: int, kind: tuple[int, int], may_dump: bool | None = None
    ) -> inet.InetSocket | None:
        """None if it is new and no dump is to be made: unless told, when there were too many."""
        if inode in self.known:
            return self.known[inode]
        space = self._namespace(pid)
        reply = space.dumps.get(kind, {}).get(inode)
        if reply is None and (self._allowance.is_left() if may_dump is None else may_dump):
            with self._allowance:
                space.dumps[kind] = replies = inet.dump(space.link, *kind)
                space.listening[kind] = set(map(inet.listening_port, replies.values()))
            reply = replies.get(inode)
        if reply is None:
            return None
        found = inet.InetSocket(space.link, kind[1], reply, pid)
        # A server may have closed its listener. Its port is then still one that was chosen.
        is_chosen = found.local[1] not in self._ephemeral and found.remote[1] in self._ephemeral
        found.is_outgoing = not (found.local[1] in space.listening[kind] or is_chosen)
        if len(self.known) >= _MOST_KNOWN:
            self.known = dict(list(self.known.items())[_MOST_KNOWN // 2 :])
        self.known[inode] = found
        return found

    def unix(self, pid: int, inode: int) -> UnixSocket | None:
        link = self._namespace(pid).link
        state, own = _ask_unix(link, inode)
        if not state:
            return None
        peer = struct.unpack("=I", own[_PEER])[0] if _PEER in own else 0
        name = own.get(_NAME) or (_ask_unix(link, peer)[1].get(_NAME) if peer else None)
        has_unread = state != inet.LISTEN and any(own.get(_QUEUES, b"")[4:])
        path = unix_path(name) if name else None
        return UnixSocket(path, peer, _NAME in own, state == inet.LISTEN, has_unread)

    def _namespace(self, pid: int) -> _Namespace:
        name = self._namespace_names.get(pid, netlink.namespace_of, pid) or self._own
        if name not in self._namespaces:
            if len(self._namespaces) >= _MOST_NAMESPACES:  # a link keeps its namespace alive
                oldest = next(one for one in self._namespaces if one != self._own)
                self._namespaces.pop(oldest).link.close()
            self._namespaces[name] = _Namespace(None if name == self._own else pid)
        return self._namespaces[name]

    def close(self) -> None:
        while self._namespaces:
            self._namespaces.popitem()[1].link.close()
        self.known.clear()


def unix_path(name: bytes) -> str:
    """An abstract name is spelt with `@`, as `ss` does."""
    path = b"@" + name[1:].rstrip(b"\0") if name[:1] == b"\0" else name
    return os.fsdecode(path.partition(b"\0")[0])


def _kind_of(pid: int, fd: int) -> tuple[int, int] | None:
    try:
        return _KINDS.get(os.getxattr(f"/proc/{pid}/fd/{fd}", "system.sockprotoname").rstrip(b"\0"))
    except OSError:
        return None


def _ask_unix(link: netlink.Netlink, inode: int) -> tuple[int, dict[int, bytes]]:
    """Its state and attributes."""
    request = _UNIX_REQUEST.pack(socket.AF_UNIX, 0xFFFFFFFF, inode & 0xFFFFFFFF, _SHOWN, -1)
    replies = link.ask(inet.BY_FAMILY, request)
    return (replies[0][2], netlink.attributes(replies[0], 16)) if replies else (0, {})
