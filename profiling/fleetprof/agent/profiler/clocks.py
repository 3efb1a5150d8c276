"""A set of cpu-clock events with one rate: those of all CPUs, or those of one app's threads."""

import errno
import os
from collections.abc import Callable

from fleetprof.agent import files
from fleetprof.agent.profiler import events
from fleetprof.agent.profiler.events import EVERY_TASK, Events
from fleetprof.agent.profiler.ring import Ring
from fleetprof.agent.profiler.tally import Tally

_LOOKS = 3  # for threads that were born while we opened their parents' events


class Clock:
    def __init__(self, source: Events, rings: list[Ring], frequency: int, stack_bytes: int) -> None:
        self._events, self._rings = source, rings
        self.frequency, self.stack_bytes = frequency, stack_bytes  # as they were asked for
        self.tallies: dict[int, Tally] = {}
        # If events cannot be replaced, only some of their samples are kept, to the same effect.
        self.period = self.wanted = self.unkept = 0
        self.ids: list[int] = []
        # A thread can have an event of its own and an inherited one. The newest counts.
        self.newest: dict[int, dict[int, int]] = {}  # by thread and CPU
        self._fds: list[int] = []
        self._counted = 0

    def open(self, period: int, pids: Callable[[], list[int]]) -> None:
        """Replace its events, since an inherited one keeps its period for good. Raises OSError."""
        fds: list[int] = []
        ids: list[int] = []
        seen: set[int] = set()
        try:
            for _ in range(1 if self._events.is_per_cpu else _LOOKS):
                tasks = {EVERY_TASK} if self._events.is_per_cpu else _threads(pids()) - seen
                seen |= tasks
                for task, ring in ((task, ring) for task in tasks for ring in self._rings):
                    try:
                        fds.append(self._events.clock(task, ring.cpu, period, self.stack_bytes))
                    except OSError as error:
                        if error.errno in (errno.ESRCH, errno.ENODEV) or not _is_alive(task):
                            continue
                        raise
                    ids.append(events.start(fds[-1], ring.holder))
                if not tasks:
                    break
        except OSError:
            for fd in fds:
                os.close(fd)
            raise
        self.close()
        self._fds, self.ids, self.period, self.wanted = fds, ids, period, period

    def take_on_cpu(self) -> int:
        """The nanoseconds that an app's threads have run since the last call."""
        if self._events.is_per_cpu:
            return 0
        before, self._counted = self._counted, sum(map(events.nanoseconds, self._fds))
        return self._counted - before

    def close(self) -> None:
        for fd in self._fds:
            os.close(fd)
        self._fds, self._counted = [], 0


def _threads(pids: list[int]) -> set[int]:
    return {int(name) for pid in pids for name in files.names_in(f"/proc/{pid}/task")}


def _is_alive(thread: int) -> bool:
    state = files.peek(f"/proc/{thread}/stat").rpartition(b") ")[2][:1]
    return thread == EVERY_TASK or state not in (b"", b"Z", b"X")
