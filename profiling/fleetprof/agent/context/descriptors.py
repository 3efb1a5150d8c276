"""What processes have open, and who else has it open."""

import os
import stat
import time
from collections.abc import Callable, Iterator

from fleetprof.agent import files
from fleetprof.agent.context import kin
from fleetprof.agent.context.mappings import undeleted
from fleetprof.agent.context.pacing import Allowance
from fleetprof.agent.processes import procfs

AT_FDCWD = -100
MOST_DESCRIPTORS = 2000  # of one process
_LONGEST_SEARCH = 0.01  # seconds of CPU
_SOCKET = "socket:["


def link_of(pid: int, fd: int) -> str:
    """A path, or such as `pipe:[1234]`. Empty if it is closed, or hidden from us."""
    try:
        return os.readlink(f"/proc/{pid}/cwd" if fd == AT_FDCWD else f"/proc/{pid}/fd/{fd}")
    except OSError:
        return ""


def links_of(pid: int) -> Iterator[tuple[int, str]]:
    for fd in sorted(map(int, files.names_in(f"/proc/{pid}/fd")))[:MOST_DESCRIPTORS]:
        yield fd, link_of(pid, fd)


def socket_inode(link: str) -> int | None:
    return int(link[len(_SOCKET) : -1]) if link.startswith(_SOCKET) else None


def detail(pid: int, fd: int, name: bytes) -> bytes:
    """The first word of a line of its fdinfo."""
    words = (b"\n" + files.peek(f"/proc/{pid}/fdinfo/{fd}")).partition(b"\n" + name + b":")[2]
    return b"".join(words.split(None, 1)[:1])


def is_open_for(pid: int, fd: int, writing: bool) -> bool:
    """The link's own mode tells."""
    try:
        mode = os.lstat(f"/proc/{pid}/fd/{fd}").st_mode
    except OSError:
        return False
    return bool(mode & (stat.S_IWUSR if writing else stat.S_IRUSR))


def asynchronous_files(pid: int) -> tuple[str | None, bool]:
    """The file that it has open for direct I/O, or their folder; and whether it has sockets."""
    links = list(links_of(pid))
    paths = {
        undeleted(link)
        for fd, link in links
        if link.startswith("/") and int(detail(pid, fd, b"flags") or b"0", 8) & os.O_DIRECT
    }
    has_sockets = any(link.startswith(_SOCKET) for _, link in links)
    return os.path.commonpath(list(paths)) if paths else None, has_sockets


class Openers:
    """The kernel keeps no list of who has a file open, so this is a search, and is rationed."""

    def __init__(self) -> None:
        self._allowance = Allowance(0.002, 0.03)

    def find(self, near: int, link: str, fits: Callable[[int, int], bool]) -> list[int]:
        """Those, oldest first, with a descriptor that `fits`. Relatives of `near` are preferred."""
        if not self._allowance.is_left():
            return []
        with self._allowance:
            deadline, seen = time.process_time() + _LONGEST_SEARCH, set()
            for circle in _circles(near):
                found = []
                for pid in circle:
                    if pid not in seen and time.process_time() < deadline:
                        seen.add(pid)
                        if any(one == link and fits(pid, fd) for fd, one in links_of(pid)):
                            found.append(pid)
                if found:
                    known = sorted(procfs.look_up_all(found), key=lambda one: (one.start, one.pid))
                    return [one.pid for one in known]
        return []


def _circles(pid: int) -> Iterator[list[int]]:
    yield _with_descendants(kin.children_of(pid))
    yield [pid]
    parent = kin.parent_of(pid)
    if parent > 1:
        yield [*_with_descendants(kin.children_of(parent)), parent]
    yield procfs.all_pids()[::-1]


def _with_descendants(pids: list[int]) -> list[int]:
    for pid in pids:
        if len(pids) < 64:
            pids += kin.forked_by(pid, pid)
    return pids
