"""A whole host's busiest processes, of which each is worth a tool of its own."""

import time

from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.ours import is_ours

_LEAST_SECONDS, _LEAST_CORES, _SPELL_SECONDS = 0.05, 0.05, 2.0
_MOST = 64


class Busiest:
    def __init__(self) -> None:
        self._clocks: dict[int, float] = {}
        self._since = 0.0
        self._found: dict[int, procfs.Process] = {}

    def take(self) -> list[procfs.Process]:
        """One that was found stays for as long as it lives."""
        now, clocks, known = time.monotonic(), procfs.cpu_clocks(), self._found
        least = max(_LEAST_SECONDS, _LEAST_CORES * (now - self._since))
        used = {pid: one - self._clocks.get(pid, 0.0) for pid, one in clocks.items()}
        new = [pid for pid in used if self._since and used[pid] >= least and pid not in known]
        new.sort(key=used.__getitem__, reverse=True)
        living = procfs.look_up_all([*known, *new][:_MOST])
        self._found = {
            one.pid: one
            for one in living
            if not (one.is_kernel or (one.pid not in known and is_ours(one.pid, one.name)))
        }
        if now - self._since >= _SPELL_SECONDS:
            self._clocks, self._since = clocks, now
        return list(self._found.values())
