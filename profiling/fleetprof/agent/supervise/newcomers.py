"""The host's new processes, each offered again and again as it ages.

A process is born as a copy of its parent. Only later does it run another program, or enter a
container.
"""

from fleetprof.agent import loop
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.births import Births


class Newcomers:
    def __init__(self) -> None:
        self._births = Births()
        self._waiting: dict[int, tuple[int, float, float]] = {}  # its start, birth and next turn

    def take(self) -> list[procfs.Process]:
        """Those whose turn it is, which comes each time that their age has grown by half."""
        now = loop.now()
        self._waiting.update((one.pid, (one.start, now, now)) for one in self._births.take() or ())
        found = []
        for pid, (start, born, due) in list(self._waiting.items()):
            if due <= now:
                process = procfs.look_up(pid)
                if process and process.start == start and not process.zombie:
                    self._waiting[pid] = start, born, now + (now - born) / 2
                    found.append(process)
                else:
                    del self._waiting[pid]
        return found

    def close(self) -> None:
        self._births.close()
