"""The processes in perf's text of a whole host, without our own. It is read on that host."""

import re

from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.ours import is_ours
from fleetprof.agent.stacks.perf_tasks import PerfTasks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.owners import Owner

_PERF = re.compile(r"perf(_[\d.]+)?$")
_MOST_KNOWN = 20_000


class HostTasks(PerfTasks):
    def __init__(self) -> None:
        super().__init__()
        self._are_ours: dict[tuple[int, str], bool] = {}
        self._parents: dict[int, int] = {}

    def on_fork(self, pid: int, parent: int) -> None:
        super().on_fork(pid, parent)
        if len(self._parents) > _MOST_KNOWN:
            self._parents.clear()
            self._are_ours.clear()
        self._parents[pid] = parent

    def owner(self, thread: str, pid: int, tid: int) -> "Owner | None":
        found = super().owner(thread, pid, tid)
        if not found or pid <= 0:
            # All that is outside our PID namespace has pid 0 too, and whichever name came last.
            return found if pid or thread.startswith("swapper") else None
        key = pid, found[0]
        if key not in self._are_ours:
            self._are_ours[key] = self._is_ours(*key)
        return None if self._are_ours[key] else found

    def _is_ours(self, pid: int, name: str) -> bool:
        parent = self._parents.get(pid, 0)
        if _PERF.match(name) and not procfs.look_up(pid):  # its text may come after its end
            return procfs.is_agent(self.names.get(parent, ""))
        return is_ours(pid, name, parent)
