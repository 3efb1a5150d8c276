"""The host's new processes. Listing /proc costs as much as ten looks, and so is done seldom."""

import os
import time

from fleetprof.agent.processes import procfs

_MOST_TRIED = 64
_LIST_SECONDS = 2.0


class Births:
    def __init__(self) -> None:
        self._loadavg = os.open("/proc/loadavg", os.O_RDONLY)
        self._last_id = self._listed_id = self._read_last_id()
        self._known, self._listed = set(procfs.all_pids()), time.monotonic()
        self._unborn: list[int] = []  # an id is given out a moment before /proc shows it
        self._is_trusted = True  # a container's /proc/loadavg may be made up

    def close(self) -> None:
        os.close(self._loadavg)

    def _read_last_id(self) -> int:
        return int(os.pread(self._loadavg, 128, 0).rpartition(b" ")[2])

    def take(self) -> list[procfs.Process] | None:
        """The oldest first. None if the kernel has given out no id, not even to a thread."""
        before, self._last_id = self._last_id, self._read_last_id()
        is_due = time.monotonic() > self._listed + _LIST_SECONDS
        if is_due or not (self._is_trusted and 0 <= self._last_id - before <= _MOST_TRIED):
            found = self._list()
        elif self._last_id > before or self._unborn:
            found = self._try(range(before + 1, self._last_id + 1))
        else:
            return None
        return sorted(found, key=lambda one: (one.start, one.pid))

    def _list(self) -> list[procfs.Process]:
        known, self._known, self._listed = self._known, set(procfs.all_pids()), time.monotonic()
        self._is_trusted &= self._known <= known or self._read_last_id() != self._listed_id
        self._listed_id, self._unborn = self._last_id, []
        return procfs.look_up_all(self._known - known)

    def _try(self, ids: range) -> list[procfs.Process]:
        seen = procfs.look_up_all([*self._unborn, *ids])
        self._unborn = list(set(ids) - {one.pid for one in seen})
        found = [one for one in seen if one.is_leader]
        self._known.update(one.pid for one in found)
        return found
