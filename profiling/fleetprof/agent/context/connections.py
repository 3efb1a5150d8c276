"""An app's TCP connections, taken together by server or by client host."""

import socket
import time
from collections.abc import Collection

from fleetprof.agent.context import descriptors, inet, sockets
from fleetprof.protocol.onhost import Json

_COUNTS = (
    *("segments_sent", "segments_received", "retransmits", "bytes_sent", "bytes_received"),
    *("sending", "receiver_limited", "out_of_order"),
)
_MOST_PEERS, _MOST_PORTS, _MOST_PROCESSES = 1024, 1024, 256
_NO_RTT = 0xFFFFFFFF


class _Sums:
    """Since they were last taken."""

    def __init__(self) -> None:
        self.new = 0
        self.counts: dict[str, int] = {}
        self.rtts: list[int] = []
        self.least_rtts: list[int] = []


class Connections:
    def __init__(self, known: sockets.Sockets) -> None:
        self._sockets = known
        self._last: dict[int, inet.Info | None] = {}  # by inode
        self._sums: dict[tuple[str, int, str, int, bool], _Sums] = {}
        self._open: dict[int, inet.InetSocket] = {}
        self._has_baseline, self._at = False, 0.0
        self._ports: set[int] = set()  # on which it has listened
        self._new_ports: list[int] = []
        self.trouble: str | None = None

    def look(self, pids: Collection[int], recent: Collection[int]) -> None:
        """`recent` are all its pids since the last look, whose waits may have shown others."""
        found = self._list(pids)
        for inode, one in self._sockets.known.items() if self._has_baseline else ():
            if one.found_at > self._at and one.pid in recent and one.info:
                found[inode] = one
        self._at = time.monotonic()
        # One that its process has closed may still be sending, and has its last counts to give.
        for inode, one in {**self._open, **found}.items():
            if one.state == inet.LISTEN:
                self._add_port(one.local[1])
            elif one.is_tcp:
                one.refresh()
                self._add(inode, one)
        self._open = {inode: one for inode, one in found.items() if not one.is_closed}
        if len(self._last) > 2 * len(self._sockets.known):
            self._last = {key: one for key, one in self._last.items() if key in self._sockets.known}
        # Until all have been seen, one that is new to us need not be new.
        self._has_baseline = self._has_baseline or self.trouble is None

    def _list(self, pids: Collection[int]) -> dict[int, inet.InetSocket]:
        found, dumped, left = {}, set(), descriptors.MOST_DESCRIPTORS
        for place, pid in enumerate(pids):
            if left <= 0 or place >= _MOST_PROCESSES:
                self.trouble = "many"
                break
            for fd, link in descriptors.links_of(pid):
                left, inode = left - 1, descriptors.socket_inode(link)
                kind = self._sockets.kind_of(pid, fd, inode) if inode else None
                if inode and kind and kind[1] == socket.IPPROTO_TCP:
                    one = self._sockets.inet(pid, inode, kind, may_dump=False)
                    if one is None and kind not in dumped:
                        dumped.add(kind)
                        one = self._sockets.inet(pid, inode, kind, may_dump=True)
                    if one:
                        found[inode] = one
                    elif not self._sockets.can_see(pid):
                        self.trouble = "hidden"
        if left <= 0:
            self.trouble = "many"
        return found

    def _add_port(self, port: int) -> None:
        if port in self._ports:
            return
        if len(self._ports) < _MOST_PORTS:
            self._ports.add(port)
            self._new_ports.append(port)
        else:
            self.trouble = "many"

    def take_ports(self) -> list[int]:
        """Those that are new."""
        ports, self._new_ports = sorted(self._new_ports), []
        return ports

    def _add(self, inode: int, one: inet.InetSocket) -> None:
        (local, port), (remote, remote_port), info = one.local, one.remote, one.info
        key = (
            (local, 0, remote, remote_port, True)
            if one.is_outgoing
            else (local, port, remote, 0, False)
        )
        is_new = inode not in self._last
        before = self._last.get(inode) if self._has_baseline or not is_new else info
        if key not in self._sums and len(self._sums) >= _MOST_PEERS:
            self.trouble = "many"
            return
        self._last[inode] = info
        if info is None:
            return
        rises = {
            name: max(0, getattr(info, name) - getattr(before, name, 0))
            for name in _COUNTS
            if getattr(info, name) is not None
        }
        if is_new or any(rises.values()):
            sums = self._sums.setdefault(key, _Sums())
            sums.new += is_new
            for name, rise in rises.items():
                sums.counts[name] = sums.counts.get(name, 0) + rise
            if info.rtt:
                sums.rtts.append(info.rtt)
            if info.least_rtt not in (None, _NO_RTT):
                sums.least_rtts.append(info.least_rtt)

    def take(self) -> list[dict[str, Json]]:
        """Times are in microseconds."""
        rows: list[dict[str, Json]] = []
        for key, sums in self._sums.items():
            row = {"local": key[:2], "remote": key[2:4], "outgoing": key[4], "new": sums.new}
            if sums.rtts:
                row["rtt"] = sum(sums.rtts) // len(sums.rtts)
            if sums.least_rtts:
                row["least_rtt"] = min(sums.least_rtts)
            rows.append({**row, **sums.counts})
        self._sums = {}
        return rows
