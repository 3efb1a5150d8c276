"""Who holds the lock on a file."""

from fleetprof.agent import files
from fleetprof.agent.context import descriptors, kin
from fleetprof.agent.context.calls import Call
from fleetprof.agent.context.mappings import undeleted
from fleetprof.agent.context.pacing import Cache
from fleetprof.agent.context.wait import Wait, waiting


class FileLocks:
    def __init__(self, openers: descriptors.Openers) -> None:
        self._openers = openers
        # Reading /proc/locks holds up all locking on the host for a moment.
        self._table, self._holders = Cache(0.25), Cache(0.25)

    def wait(self, call: Call) -> Wait:
        pid, fd = call.pid, call.integer(0)
        link = descriptors.link_of(pid, fd)
        holder = self._holders.get((pid, link), self._holder, pid, fd, link) if link else None
        return waiting("lock", undeleted(link) or None, holder)

    def _holder(self, pid: int, fd: int, link: str) -> tuple[str, int] | None:
        locks = self._table.get(None, _granted)
        inode = descriptors.detail(pid, fd, b"ino")
        # Before Linux 5.14 no inode is given, and only the kernel's note of who waits can tell.
        same = [one for one in locks if one[1] == inode or not inode]
        blocking = [one for one in same if pid in one[2]] or (same if inode else [])
        holder = next(filter(None, (kin.party(one[0]) for one in blocking if one[0] != pid)), None)
        if holder is None:
            # A lock on an open file has no pid, or that of a process which has handed it on.
            found = self._openers.find(pid, link, _has_lock)
            holder = kin.party(found[0]) if found else None
        return _command_of(holder) if holder and holder[0] == "flock" else holder


def _granted() -> list[tuple[int, bytes, set[int]]]:
    """Each lock's pid and inode, and the pids that wait for it."""
    locks: list[tuple[int, bytes, set[int]]] = []
    for words in map(bytes.split, files.peek("/proc/locks").splitlines()):
        if len(words) == 8:
            locks.append((int(words[4]), words[5].rpartition(b":")[2], set()))
        elif len(words) == 9 and locks:
            locks[-1][2].add(int(words[5]))
    return locks


def _has_lock(pid: int, fd: int) -> bool:
    return bool(descriptors.detail(pid, fd, b"lock"))


def _command_of(locker: tuple[str, int]) -> tuple[str, int]:
    """flock(1) only holds a lock for its command, which it may give to a shell."""
    for _ in range(2):
        children = kin.children_of(locker[1])
        locker = (kin.party(children[-1]) if children else None) or locker
        if locker[0] not in kin.SHELLS:
            break
    return locker
