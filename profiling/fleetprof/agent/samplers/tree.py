"""An app's processes, summed."""

from fleetprof.agent.processes import procfs
from fleetprof.agent.samplers.cpu_time import CpuTime
from fleetprof.agent.samplers.memory import Memory
from fleetprof.agent.samplers.sampling import Sampler

_MOST_THREADS = 256  # each is a file to read at every sample
_WALK, _EDGE_WALK = 0.1, 0.001  # seconds for page tables: at a sample, and at a window's edge
_AT_LEAST = (
    "app.cpu_time is a lower bound: some processes ended with nobody waiting for them, and "
    "the counter that would see them is not allowed, or would slow the app."
)
_AT_MOST = (
    "app.rss is an upper bound: pages that another user's processes share count for each of them. "
    "Set sudo: true."
)


class Tree(Sampler):
    def open(self) -> None:
        self._cpu, self._memory = CpuTime(self.subject.tree()), Memory()
        self._queued_by_thread: dict[str, int] = {}
        self._queued = 0

    def can_give_way(self) -> bool:
        return self._is_open and self._cpu.can_close_clocks()

    def give_way(self, switches: float) -> None:
        if self.can_give_way():
            self._cpu.close()

    def close(self) -> dict[str, object]:
        if not self._cpu.is_exact():
            self._result["notes"].append(_AT_LEAST)
        self._cpu.close()
        if not self._memory.is_exact:
            self._result["notes"].append(_AT_MOST)
        return {}

    def read(self) -> dict[str, object]:
        tree = self.subject.tree()
        living = [process for process in tree if not process.zombie]
        seconds = self._cpu.read(tree, self.subject.reaped_cpu())
        sample: dict[str, object] = {"cpu_seconds": round(seconds, 4)}
        threads = sum(process.threads for process in living)
        if living:
            sample["rss"] = self._memory.read(living, _WALK if self.is_on_beat else _EDGE_WALK)
            sample["threads"] = threads
            sample["processes"] = len(living)
        counts = procfs.schedstats(tree) if threads <= _MOST_THREADS else {}
        now = {thread: its[1] for thread, its in counts.items()}
        if now:
            before, self._queued_by_thread = self._queued_by_thread, now
            self._queued += sum(max(0, now[thread] - before.get(thread, 0)) for thread in now)
            sample["queued_seconds"] = round(self._queued / 1e9, 4)
        return sample
