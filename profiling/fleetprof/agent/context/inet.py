"""One TCP or UDP socket, as sock_diag tells of it."""

import socket
import struct
import time

from fleetprof.agent.context import netlink

BY_FAMILY = 20  # the type of every request to sock_diag
SYN_SENT, LISTEN = 2, 10
_WITH_INODE = 0xFFF & ~(1 << 3 | 1 << 6)  # all states but SYN_RECV and TIME_WAIT
_REQUEST, _QUEUES = struct.Struct("=BBBxI"), struct.Struct("=II4xI")
_INFO = 2
_FAR_US, _RECENT_US = 1000, 500_000
_MOST_LIMITED = 0.25  # of its time sending, for the link and not the receiver to hold it back
_BASIC = struct.Struct("=2xB13xI4xI16xI4xII8xI28xI")
_LATER = struct.Struct("=120xQQ8xIIII8xQQ40xII")


class Info:
    """Of `struct tcp_info`, which grows with the kernel. What an older one lacks is None."""

    def __init__(self, raw: bytes) -> None:
        basic: tuple[int, ...] = _BASIC.unpack_from(raw)
        self.timeouts, self.mss, self.unacked = basic[:3]
        self.sent_ms_ago, self.received_ms_ago, self.acked_ms_ago = basic[3:6]
        self.rtt, self.retransmits = basic[6:]  # other times are in microseconds
        later: tuple[int | None, ...] = _LATER.unpack_from(raw.ljust(_LATER.size, b"\0"))
        if len(raw) < _LATER.size:
            ends = (128, 136, 148, 152, 156, 160, 176, 184, 228, 232)
            later = tuple(one if end <= len(raw) else None for one, end in zip(later, ends))
        self.bytes_sent, self.bytes_received, self.unsent, self.least_rtt = later[:4]
        self.segments_received, self.segments_sent = later[4:6]
        self.sending, self.receiver_limited, self.out_of_order, self.window = later[6:]


def dump(link: netlink.Netlink, family: int, protocol: int) -> dict[int, bytes]:
    """Replies by inode. It walks the kernel's whole table, however few sockets there are."""
    request = _REQUEST.pack(family, protocol, 0, _WITH_INODE) + bytes(48)
    replies = link.ask(BY_FAMILY, request, is_dump=True)
    return {_QUEUES.unpack_from(reply, 56)[2]: reply for reply in replies}


def listening_port(reply: bytes) -> int | None:
    return reply[4] << 8 | reply[5] if reply[1] == LISTEN else None


class InetSocket:
    def __init__(self, link: netlink.Netlink, protocol: int, reply: bytes, pid: int) -> None:
        family, (local_port, remote_port) = reply[0], struct.unpack_from(">HH", reply, 4)
        self.pid, self.state, self.is_tcp = pid, reply[1], protocol == socket.IPPROTO_TCP
        self.local = netlink.address_text(family, reply[8:24]), local_port
        self.remote = netlink.address_text(family, reply[24:40]), remote_port
        self.is_outgoing, self.is_closed = True, False
        self.found_at = time.monotonic()
        self.info: Info | None = None
        self.is_unanswered = False  # it sent data last, as of `refresh`
        self._queued = self._lead = 0
        self._marks = (0, 0), (0, 0)  # its time sending, and limited by the receiver, of late
        self._link = link
        self._request = _REQUEST.pack(family, protocol, 1 << _INFO - 1, 0xFFFFFFFF) + reply[4:52]

    def refresh(self) -> None:
        """One socket costs a fiftieth of a dump. One that has closed keeps its last counts."""
        replies = [] if self.is_closed else self._link.ask(BY_FAMILY, self._request)
        raw = netlink.attributes(replies[0], 72).get(_INFO) if replies else None
        if not raw or len(raw) < _BASIC.size:
            self.is_closed, self.is_unanswered = True, False
            return
        self.state, self._queued = replies[0][1], _QUEUES.unpack_from(replies[0], 56)[1]
        self.info = info = Info(raw)
        lead = (info.segments_sent or 0) - (info.segments_received or 0)
        if self._queued or info.segments_sent == 0:
            self.is_unanswered = bool(self._queued)
        elif info.sent_ms_ago != info.received_ms_ago:
            self.is_unanswered = info.sent_ms_ago < info.received_ms_ago
        # Those ages are in ticks, and an answer and the next request often fall into one.
        elif info.acked_ms_ago < info.received_ms_ago:
            self.is_unanswered = True
        elif lead != self._lead:
            self.is_unanswered = lead > self._lead
        self._lead = lead
        if (info.sending or 0) > self._marks[1][0] + _RECENT_US:
            self._marks = self._marks[1], (info.sending or 0, info.receiver_limited or 0)

    def has_unsent(self) -> bool:
        info = self.info
        return bool(info and (self._queued if info.unsent is None else info.unsent))

    def is_resending(self) -> bool:
        """Its data has timed out, and not because the receiver is full."""
        return bool(self.info and self.info.timeouts and self.info.window != 0)

    def is_held_by_link(self) -> bool:
        """Of a sender that is blocked: the receiver has room, so the link is what limits it."""
        info = self.info
        if info is None or info.window is None:
            return bool(info and info.unacked)
        if self._queued - (info.unsent or 0) + info.mss > info.window:
            # The window is full: of data that is on a long way, or that the receiver sits on.
            return bool(info.unacked and (info.least_rtt or 0) > max(_FAR_US, info.rtt / 2))
        # A slow reader opens its window now and then, so the recent past counts too.
        sending, limited = self._marks[0]
        sending, limited = (info.sending or 0) - sending, (info.receiver_limited or 0) - limited
        return limited <= sending * _MOST_LIMITED
