"""The CPU time of a tree of processes, however they end."""

import os
import struct
import time
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import seccomp
from fleetprof.agent.processes.procfs import Process

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319, "s390x": 331}
# A software event, task-clock; inherited, and with the exclusions that any user may ask for.
_TASK_CLOCK = struct.pack("IIQ24xQ16x", 1, 64, 1, 1 << 1 | 1 << 5 | 1 << 6)
_CLOEXEC = 8
_MOST_THREADS = 256  # each takes a descriptor
_SLACK_SECONDS, _SLACK_SHARE = 0.05, 0.02


class CpuTime:
    """The kernel adds a child's time to whoever waits for it. If nobody does, the time is gone.

    So we keep what such a process had used when last seen. One that lived between two samples is
    known only to an inherited task-clock, which also counts stolen time and stops at `sudo`: it is
    believed only once it shows more than that can explain.
    """

    def __init__(self, tree: list[Process]) -> None:
        self._clocks = _task_clocks(tree)
        self._seen: dict[tuple[int, int], tuple[float, float]] = {}  # own and children's seconds
        self._reaped = self._unclaimed = self._owed = self._total = 0.0
        self._first: tuple[float, float, tuple[int, int]] | None = None
        self._is_leaking = False

    def is_exact(self) -> bool:
        return bool(self._clocks) or not self._is_leaking

    def read(self, tree: list[Process], reaped: float) -> float:
        """`reaped` is the time of those that the agent has waited for."""
        counted = self._accounted(tree, reaped)
        ignoring = map(Process.disowns_children, tree)
        self._is_leaking = self._is_leaking or any(ignoring) or self._unclaimed > _SLACK_SECONDS
        if self._clocks:
            clock = sum(struct.unpack("Q", os.read(fd, 8))[0] for fd in self._clocks) / 1e9
            self._first = self._first or (counted, clock, _ticks())
            first_counted, first_clock, first_ticks = self._first
            ran = clock - first_clock
            missed = ran - (counted - first_counted) - _SLACK_SECONDS - _SLACK_SHARE * ran
            if missed > 0 and not self._is_leaking:
                taken, busy = (now - then for now, then in zip(_ticks(), first_ticks))
                self._is_leaking = missed > 2 * ran * taken / max(busy, 1)
            if self._is_leaking:
                counted = max(counted, first_counted + ran)
        self._total = max(self._total, counted)
        return self._total

    def _accounted(self, tree: list[Process], reaped: float) -> float:
        now = {(one.pid, one.start): (_own_seconds(one), one.cpu - one.own_cpu) for one in tree}
        gone = sum(sum(seconds) for key, seconds in self._seen.items() if key not in now)
        claimed = reaped - self._reaped
        claimed += sum(now[key][1] - self._seen.get(key, (0, 0))[1] for key in now)
        # A parent that we read just before it reaped shows that child's time only a sample later.
        self._unclaimed += max(0, self._owed - max(0, claimed - gone))
        self._owed = max(0, gone - claimed)
        self._seen, self._reaped = now, reaped
        return sum(map(sum, now.values())) + reaped + self._unclaimed + self._owed

    def can_close_clocks(self) -> bool:
        return bool(self._clocks) and not self._is_leaking

    def close(self) -> None:
        while self._clocks:
            os.close(self._clocks.pop())


def _own_seconds(process: Process) -> float:
    """From its CPU clock, since /proc rounds down by up to 20 ms for each process."""
    try:
        return time.clock_gettime(~process.pid << 3 | 2)
    except OSError:
        return process.own_cpu


def _ticks() -> tuple[int, int]:
    """The host's time in interrupts or stolen, and all its busy time."""
    fields = files.read_from("/proc/stat", 0, 256).split()[1:9]
    user, nice, system, _, _, *taken = map(int, fields)
    return sum(taken), user + nice + system + sum(taken)


def _task_clocks(tree: list[Process]) -> list[int]:
    """One for each thread, or none at all."""
    call = _PERF_EVENT_OPEN.get(os.uname().machine)
    if call is None or sum(process.threads for process in tree) > _MOST_THREADS:
        return []
    clocks = []
    with suppress(ImportError):
        import ctypes

        syscall = ctypes.CDLL(None).syscall
        syscall.argtypes = [ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 4]
        if not seccomp.survives(lambda: syscall(call, None, 0, 0, 0, 0)):
            return []
        for process in (one for one in tree if not one.zombie):
            for thread in files.names_in(f"/proc/{process.pid}/task"):
                clocks.append(syscall(call, _TASK_CLOCK, int(thread), -1, -1, _CLOEXEC))
    if all(fd >= 0 for fd in clocks):
        return clocks
    for fd in (fd for fd in clocks if fd >= 0):
        os.close(fd)
    return []
