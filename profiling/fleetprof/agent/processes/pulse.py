"""How a keeper knows that its supervisor is stuck: a page of memory that the two share."""

import mmap
import struct
import time

from fleetprof.agent.processes import procfs
from fleetprof.protocol import wire
from fleetprof.protocol.causes import Due

LOOK_SECONDS = 1
_LOOKS_WHEN_DUE = 3
_MOST_LOOKS = 600  # a file server that stalls for a few minutes must not cost the run
_MOST_CPU_SECONDS = 20
_BEATS = struct.Struct("Q")  # 0 while it is not to be watched


class Pulse:
    def __init__(self) -> None:
        self._page = mmap.mmap(-1, 1 << 14)
        self._beats = self._silent_looks = 0
        self._due: Due | None = None
        self._cpu = 0.0
        self.was_stuck = False  # these two are for the supervisor that takes over
        self.missed: Due | None = None

    def beat(self, due: Due | None) -> None:
        """`due` is the next timeout that the supervisor has to enforce."""
        if due is not self._due:
            self._due = due
            self._page.seek(_BEATS.size)
            self._page.write(wire.encode(due or {}))
        self._beats += 1
        _BEATS.pack_into(self._page, 0, self._beats)

    def rest(self) -> None:
        _BEATS.pack_into(self._page, 0, 0)

    def is_stuck(self, supervisor: int) -> bool:
        """Looks are counted, not seconds, since a whole job may be suspended and resumed."""
        (beats,), process = _BEATS.unpack_from(self._page), procfs.look_up(supervisor)
        if not process or not beats:
            return False
        if beats != self._beats:
            self._beats, self._silent_looks, self._cpu = beats, 0, process.own_cpu
            return False
        self._silent_looks += 1
        due = self._overdue() if self._silent_looks >= _LOOKS_WHEN_DUE else None
        has_spun = process.own_cpu - self._cpu > _MOST_CPU_SECONDS
        if due or has_spun or self._silent_looks >= _MOST_LOOKS:
            self.was_stuck, self.missed = True, due
        return self.was_stuck

    def _overdue(self) -> Due | None:
        self._page.seek(_BEATS.size)
        try:
            due: Due = wire.decode(self._page.readline())  # type: ignore[assignment]
        except ValueError:
            return None
        return due if due and time.monotonic() > due["at"] else None
