"""The CPU time and I/O of all the host's processes, interval by interval.

Any process's CPU clock may be read, for a twentieth of the cost of its file in /proc. So files are
read only of those whose clock has moved.
"""

import os
import time
from collections import deque, namedtuple

from fleetprof.agent import files
from fleetprof.agent.context.pacing import Allowance
from fleetprof.agent.processes import procfs

# `io` is in bytes, and None where it is hidden. `reaped` is the part of `cpu` that is of children.
Use = namedtuple("Use", "pid name cpu io reaped")
Interval = namedtuple("Interval", "start end uses")
_SHORTEST_SECONDS, _SHORTEST_AT_AN_EDGE = 0.45, 0.1
_SHARE, _SHARE_AT_AN_EDGE = 0.001, 0.02  # of a core
_BURST = 0.015  # seconds of CPU
_READ_AT_FIRST, _MOST_READ, _MOST_IF_THOROUGH = 32, 128, 4000
_LEAST_CPU, _LEAST_IO = 0.02, 1 << 16  # in an interval


class _Known:
    """`reaped` and `io` count its children that have ended, as /proc does."""

    __slots__ = ("io", "name", "parent", "reaped")

    def __init__(self, pid: int, process: procfs.Process) -> None:
        self.name, self.parent = process.name, process.parent
        self.reaped = process.cpu - process.own_cpu
        words = files.peek(f"/proc/{pid}/io").split()
        self.io = int(words[9]) + int(words[11]) if len(words) > 11 else None


class Usage:
    def __init__(self, is_thorough: bool = False) -> None:
        """Unless `is_thorough`, only those that use much are told."""
        self._is_thorough = is_thorough
        self.intervals: deque[Interval] = deque(maxlen=8)
        self._clocks: dict[int, float] = {}
        self._known: dict[int, _Known] = {}
        # By parent, the CPU time and I/O of children that were counted while they lived.
        self._counted: dict[int, list[float]] = {}
        self._at, self._cost = 0.0, 0.0
        self._allowance = Allowance(_SHARE, _BURST)

    def ancestors(self, pid: int) -> list[int]:
        found: list[int] = []
        while pid > 1 and len(found) < 32:
            known = self._known.get(pid) or self._read(pid)
            pid = known.parent if known else 0
            found.append(pid)
        return found

    def names(self) -> list[tuple[int, str]]:
        """Of those that lived at the last look, and have been read; with their pids."""
        return [(pid, known.name) for pid, known in self._known.items()]

    def look(self, is_edge: bool = False) -> None:
        """It does nothing if the last look is recent. That of a recording's edge comes sooner."""
        now = time.monotonic()
        if is_edge:
            is_due = now - self._at >= max(_SHORTEST_AT_AN_EDGE, self._cost / _SHARE_AT_AN_EDGE)
        else:
            is_due = now - self._at >= _SHORTEST_SECONDS and self._allowance.is_left()
        if is_due:
            with self._allowance:
                self.look_now()

    def look_now(self) -> None:
        now, began = time.monotonic(), time.process_time()
        clocks = procfs.cpu_clocks()
        if self._clocks:
            self.intervals.append(Interval(self._at, now, self._uses(clocks, now - self._at)))
        self._clocks, self._cost = clocks, time.process_time() - began
        most = _MOST_IF_THOROUGH if self._is_thorough else _READ_AT_FIRST
        for pid in sorted(clocks)[-most:] if not self._at else ():
            self._read(pid)
        self._at = now

    def _read(self, pid: int) -> _Known | None:
        process = procfs.look_up(pid)
        if process:
            self._known[pid] = _Known(pid, process)
        return self._known.get(pid)

    def _uses(self, clocks: dict[int, float], seconds: float) -> list[Use]:
        old = self._clocks
        # A clock that went back is that of a new process with an old one's pid.
        gone = [pid for pid, clock in old.items() if clocks.get(pid, -1.0) < clock]
        earlier, self._counted = self._counted, self._count(gone)
        for pid in gone:
            del old[pid]
        moved = {pid: one - old.get(pid, 0.0) for pid, one in clocks.items() if one != old.get(pid)}
        most, uses = seconds * (os.cpu_count() or 1), []
        count = _MOST_IF_THOROUGH if self._is_thorough else _MOST_READ
        for pid in sorted(moved, key=moved.__getitem__, reverse=True)[:count]:
            # One that has hardly run may have reaped children that came and went unseen.
            before = self._known.get(pid) if pid in old else None
            now = self._read(pid)
            if now is None:
                continue
            reaped, io = (0.0, None) if pid in old else (now.reaped, now.io)
            if before:
                # A child that ends during a look may reach its parent's counts only by the next.
                debts = [self._counted.get(pid), earlier.get(pid), self._counted.get(0, [0, 0])[:]]
                reaped = _less(now.reaped - before.reaped, debts, 0)
                if now.io is not None and before.io is not None:
                    io = int(_less(now.io - before.io, debts, 1))
            reaped = reaped if reaped <= most else 0.0
            cpu = moved[pid] + reaped
            if self._is_thorough or cpu >= _LEAST_CPU or (io or 0) >= _LEAST_IO:
                uses.append(Use(pid, now.name, cpu, io, reaped))
        return uses

    def _count(self, gone: list[int]) -> dict[int, list[float]]:
        """Those that were never read, and so have no known parent, are under 0."""
        ended = {pid: self._known.pop(pid, None) for pid in gone}
        counted: dict[int, list[float]] = {}
        for pid, known in ended.items():
            heir, passed = pid, set()
            while heir in ended and heir not in passed:
                passed.add(heir)
                heir = getattr(ended[heir], "parent", 0)
            sums = counted.setdefault(heir, [0.0, 0.0])
            sums[0] += self._clocks[pid] + (known.reaped if known else 0.0)
            sums[1] += (known and known.io) or 0
        return counted


def _less(amount: float, debts: list[list[float] | None], place: int) -> float:
    """What is left of it after the debts, which shrink by what it paid."""
    amount = max(0.0, amount)
    for debt in filter(None, debts):
        paid = min(amount, debt[place])
        amount, debt[place] = amount - paid, debt[place] - paid
    return amount
