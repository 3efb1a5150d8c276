"""Which processes are a run's, and which part of the run each belongs to. Names play no part.

A process is ours if it descends from one of ours, if it is in the ledger, or if it carries our
tag. The tag is the soft limit on file locks: Linux ignores that limit, and it survives `env -i`,
`setsid` and a change of user. The environment's marker stands in where the limit cannot be set.
"""

from __future__ import annotations

import os
import resource

from . import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

RLIMIT_LOCKS = 10
MARKER = "FLEETPROF_OWNER"
FAMILY_BITS = 22
TICKS = os.sysconf("SC_CLK_TCK")
_FAMILY_MASK = (1 << FAMILY_BITS) - 1


class Process:
    __slots__ = ("cpu", "name", "own_cpu", "parent", "pid", "rss", "start", "threads", "zombie")

    def __init__(self, pid: int, text: bytes) -> None:
        head, _, rest = text.rpartition(b") ")
        fields = rest.split()
        self.pid, self.parent, self.start = pid, int(fields[1]), int(fields[19])
        self.name = os.fsdecode(head.partition(b"(")[2])
        self.threads = int(fields[17])
        # A main thread that has exited shows as a zombie while its other threads run on.
        self.zombie = fields[0] in (b"Z", b"X") and self.threads <= 1
        self.own_cpu = (int(fields[11]) + int(fields[12])) / TICKS
        self.cpu = self.own_cpu + (int(fields[13]) + int(fields[14])) / TICKS
        self.rss = int(fields[21]) * resource.getpagesize()

    def is_alive(self) -> bool:
        now = look_up(self.pid)
        return now is not None and now.start == self.start and not now.zombie

    def command(self) -> str:
        words = files.read_bytes(f"/proc/{self.pid}/cmdline", 300).rstrip(b"\0")
        return os.fsdecode(words.replace(b"\0", b" ")) or self.name


def look_up(pid: int) -> Process | None:
    try:
        return Process(pid, files.read_bytes(f"/proc/{pid}/stat", 2048))
    except (ValueError, IndexError):
        return None


def look_up_all(pids: Iterable[int]) -> list[Process]:
    return [process for process in map(look_up, pids) if process]


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name[0].isdigit()]


def with_descendants(root: int) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in look_up_all(all_pids()):
        children.setdefault(process.parent, []).append(process)
    tree = look_up_all([root])
    for process in tree:
        tree.extend(children.pop(process.pid, ()))
    return tree


def set_tag(tag: int) -> None:
    try:
        resource.setrlimit(RLIMIT_LOCKS, (tag, resource.getrlimit(RLIMIT_LOCKS)[1]))
    except (ValueError, OSError, OverflowError):
        pass


def _tag_of(pid: int) -> int | None:
    limits = files.read_bytes(f"/proc/{pid}/limits", 4096)
    soft = limits.partition(b"Max file locks")[2].split(None, 1)[:1]
    return int(soft[0]) if soft and soft[0].isdigit() else None


def _marker_of(pid: int) -> int | None:
    environment = b"\0" + files.read_bytes(f"/proc/{pid}/environ")
    value = environment.partition(b"\0" + MARKER.encode() + b"=")[2].partition(b"\0")[0]
    return int(value) if value.isdigit() else None


class Census:
    """A family is one process that we started, with all that came from it. 0 is no known one."""

    def __init__(self, run_tag: int, agents: Iterable[int]) -> None:
        self._run_tag = run_tag
        self._agents = set(agents)
        self._ledger: dict[int, tuple[int, int]] = {}  # pid -> (start time, family)
        self._families: dict[int, int | None] = {}  # None: not ours
        self._born = 0

    def new_family(self) -> int:
        self._born = self._born % _FAMILY_MASK + 1
        return self._born

    def tag(self, family: int) -> int:
        return self._run_tag << FAMILY_BITS | family

    def enrol(self, pid: int, family: int, start: int | None = None) -> None:
        """Without a start time `pid` must be our child, whose pid cannot pass to another."""
        if start is None:
            self._families[pid] = family
        else:
            self._ledger[pid] = (start, family)
            self._families.clear()

    def family_of(self, pid: int) -> int | None:
        return self._families.get(pid)

    def take(self, thorough: bool = False) -> dict[int, int]:
        """The family of each of our processes. Only new pids are examined, unless `thorough`."""
        present = all_pids()
        known = self._families
        self._families = {} if thorough else {pid: known[pid] for pid in present if pid in known}
        for pid in present:
            if pid not in self._families:
                self._examine(pid, thorough)
        return {pid: family for pid, family in self._families.items() if family is not None}

    def members(self, family: int) -> list[Process]:
        return look_up_all(pid for pid, its in self.take().items() if its == family)

    def living(self, families: set[int] | None) -> list[Process]:
        """Of some families, or of the whole run; examined afresh, as they are to be signalled."""
        found = [
            pid
            for pid, family in self.take(thorough=families is None).items()
            if families is None or (family in families and self._examine(pid, False) is not None)
        ]
        return [process for process in look_up_all(found) if not process.zombie]

    def _examine(self, pid: int, thorough: bool) -> int | None:
        self._families[pid] = family = None
        process = None if pid in self._agents else look_up(pid)
        if process is None:
            return None
        tag = _tag_of(pid)
        if thorough and (tag is None or tag >> FAMILY_BITS != self._run_tag):
            tag = _marker_of(pid)
        if tag is not None and tag >> FAMILY_BITS == self._run_tag:
            family = tag & _FAMILY_MASK
        elif self._ledger.get(pid, (None,))[0] == process.start:
            family = self._ledger[pid][1]
        elif process.parent in self._agents:
            family = (_marker_of(pid) or 0) & _FAMILY_MASK
        elif process.parent in self._families:
            family = self._families[process.parent]
        elif process.parent > 1:
            family = self._examine(process.parent, thorough)
        self._families[pid] = family
        return family
