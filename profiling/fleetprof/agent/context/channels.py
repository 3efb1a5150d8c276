"""What a wait on one descriptor is for: a socket, a pipe, a file or a device."""

import os
import re
import stat
from collections.abc import Callable

from fleetprof.agent.context import descriptors, inet, kin, sockets
from fleetprof.agent.context.calls import Call
from fleetprof.agent.context.mappings import undeleted
from fleetprof.agent.context.mounts import remote_folders
from fleetprof.agent.context.pacing import Cache
from fleetprof.agent.context.wait import IDLE, UNKNOWN, Wait, waiting
from fleetprof.agent.processes.procfs import is_agent

# How well a descriptor explains a thread that waits on many. Those of the highest rank count.
# A CLIENT's socket shows no request, and counts as awaited unless the thread also SERVES.
WAKER, QUIET, SERVES, CLIENT, CHILD, SENDING, AWAITED = range(7)
READ, WRITE = 1, 4  # as poll and epoll have them
_TERMINAL = re.compile(r"/dev/(pts/|tty|console|ptmx)")
_TWO_ENDED = ("sendfile", "splice", "copy_file_range")  # their wchan may be the other end's
_UNTOLD = waiting("peer")
_NOBODY: tuple[tuple[str, int] | None, bool] = (None, False)
_RETRY_SECONDS, _SHELL_SECONDS = 0.1, 1.0
_MOST_REMEMBERED = 4096


class Channels:
    def __init__(self, known: sockets.Sockets, openers: descriptors.Openers) -> None:
        self._sockets, self._openers = known, openers
        self._ends, self._names = Cache(5.0), Cache(0.1)
        self._unix, self._modes = Cache(0.25), Cache(5.0)
        self._last: dict[tuple[int, int, int], tuple[int, Wait]] = {}

    def wait(self, pid: int, fd: int, events: int, is_sole: bool = True) -> tuple[int, Wait]:
        """Its rank, and the wait. `is_sole` says that the thread waits on nothing else."""
        link = descriptors.link_of(pid, fd)
        inode = descriptors.socket_inode(link)
        if inode is not None:
            return self._on_socket(pid, fd, inode, events, is_sole)
        if link.startswith("pipe:"):
            return self._on_pipe(pid, fd, link, events)
        if _TERMINAL.match(link):
            return QUIET, waiting("pipe", "terminal", is_idle=events != WRITE)
        if link.startswith("/"):
            mode = self._modes.get((pid, link), _mode_of, pid, fd, link)
            if stat.S_ISFIFO(mode):
                return self._on_pipe(pid, fd, link, events)
            if stat.S_ISCHR(mode) or not is_sole:
                return QUIET, waiting("unknown", link, is_idle=not is_sole)
            return AWAITED, waiting("disk", undeleted(link))
        if "pidfd" in link:
            child = kin.party(int(descriptors.detail(pid, fd, b"Pid") or b"0"))
            return CHILD, waiting("child", child[0] if child else None, child)
        if "timerfd" in link:
            return WAKER, waiting("sleep", is_idle=not is_sole)
        return WAKER, IDLE if link else UNKNOWN

    def transfer(self, call: Call, place: int, events: int) -> Wait:
        """A read or write, whose descriptor is the argument at `place`."""
        fd = call.integer(place)
        is_pipe = b"pipe" in call.wchan and call.name not in _TWO_ENDED
        link = descriptors.link_of(call.pid, fd) if is_pipe or call.state == b"D" else ""
        if is_pipe and link.startswith(("/", "pipe:")) and not _TERMINAL.match(link):
            return self._on_pipe(call.pid, fd, link, events)[1]
        if link.startswith("/") and b"pipe" not in call.wchan and not _TERMINAL.match(link):
            return waiting("disk", undeleted(link))
        return self.wait(call.pid, fd, events)[1]

    def _other_end(
        self, pid: int, link: str, side: bool, fits: Callable[[int, int], bool]
    ) -> tuple[tuple[str, int] | None, bool]:
        """Who has it, and whether that is a descendant."""
        key = pid, link, side

        def find() -> tuple[int, bool] | None:
            # A shell keeps the pipes that it gives to its commands, so the youngest is at work.
            found = self._openers.find(pid, link, fits)
            return (found[-1], kin.descends_from(found[-1], pid)) if found else None

        end = self._ends.get(key, find)
        holder = self._names.get(end[0], kin.party, end[0]) if end else None
        if holder is None or holder[0] in kin.SHELLS or holder[1] == pid:  # those may not last
            self._ends.expire(key, _RETRY_SECONDS if holder is None else _SHELL_SECONDS)
        return (holder, end[1]) if holder else _NOBODY

    def _on_pipe(self, pid: int, fd: int, link: str, events: int) -> tuple[int, Wait]:
        writes = bool(events & WRITE) and descriptors.is_open_for(pid, fd, True)
        holder, is_child = self._other_end(
            pid, link, writes, lambda other, end: descriptors.is_open_for(other, end, not writes)
        )
        path = undeleted(link) if link.startswith("/") else None
        if holder and holder[1] == pid:
            return WAKER, waiting("pipe", path or "pipe", is_idle=not writes)
        if holder and is_agent(holder[0]) and not writes:
            return WAKER, waiting("pipe", "pipe", is_idle=True)
        name = f"pipe {'to' if writes else 'from'} {holder[0]}" if holder else "pipe"
        rank = CHILD if is_child or events == WRITE else QUIET
        return rank, waiting("pipe", path or name, holder)

    def _on_socket(
        self, pid: int, fd: int, inode: int, events: int, is_sole: bool
    ) -> tuple[int, Wait]:
        kind = self._sockets.kind_of(pid, fd, inode)
        if kind is None:
            return WAKER, IDLE
        if kind == sockets.UNIX:
            return self._on_unix(pid, inode, events)
        found = self._sockets.inet(pid, inode, kind)
        if found is None:
            # Connections come faster than they can be looked up, so the last stands for this one.
            return self._last.get((pid, fd, events), (QUIET, _UNTOLD))
        if len(self._last) > _MOST_REMEMBERED:
            self._last.clear()
        self._last[pid, fd, events] = ranked = _on_inet(found, events, is_sole)
        return ranked

    def _on_unix(self, pid: int, inode: int, events: int) -> tuple[int, Wait]:
        found = self._unix.get(inode, self._sockets.unix, pid, inode)
        if found is None:
            return QUIET, _UNTOLD
        sends = events == WRITE
        if found.is_server and not sends:
            return SERVES, waiting("peer", found.path, is_idle=True)
        holder, is_child = _NOBODY
        if found.peer_inode:
            link = f"socket:[{found.peer_inode}]"
            holder, is_child = self._other_end(pid, link, False, lambda *_: True)
        if holder and not found.path and (holder[1] == pid or is_agent(holder[0])):
            return WAKER, waiting("peer", "socket", is_idle=not sends)
        name = found.path or (f"socket to {holder[0]}" if holder else "socket")
        wait = waiting("peer", name, holder)
        if sends:
            return SENDING, wait
        if found.path:
            return AWAITED if found.has_unread else CLIENT, wait
        return CLIENT if is_child else QUIET, wait


def _mode_of(pid: int, fd: int, link: str) -> int:
    if link.startswith(remote_folders(pid)) and not link.startswith("/dev/"):
        return stat.S_IFREG
    try:
        return os.stat(f"/proc/{pid}/fd/{fd}").st_mode
    except OSError:
        return 0


def _on_inet(found: inet.InetSocket, events: int, is_sole: bool) -> tuple[int, Wait]:
    address, port = found.remote
    if not port:
        return SERVES, waiting("peer", f"port {found.local[1]}", is_idle=True)
    peer = address, port if found.is_outgoing else 0
    target = f"[{address}]:{peer[1]}" if ":" in address else f"{address}:{peer[1]}"
    if not found.is_tcp:
        return CLIENT, waiting("peer", target, None, peer)
    if found.is_outgoing or is_sole or events & WRITE:
        found.refresh()
    if found.state == inet.SYN_SENT and not found.is_closed:
        return AWAITED, waiting("network", target, None, peer)
    # Edge-triggered loops ask for both events all the time.
    if events == WRITE or (events & WRITE and found.has_unsent()):
        cause = "network" if found.is_held_by_link() else "peer"
        return AWAITED if found.is_outgoing else SENDING, waiting(cause, target, None, peer)
    if not found.is_outgoing:
        return SERVES, waiting("peer", target, None, peer, is_idle=True)
    is_on_its_way = found.is_resending() or (found.has_unsent() and found.is_held_by_link())
    cause = "network" if is_on_its_way else "peer"
    return AWAITED if found.is_unanswered else QUIET, waiting(cause, target, None, peer)
