"""An app's processes, summed."""

from fleetprof.agent import files
from fleetprof.agent.processes.procfs import Process
from fleetprof.agent.samplers.cpu_time import CpuTime
from fleetprof.agent.samplers.memory import Memory
from fleetprof.agent.samplers.sampling import Sampler

_MOST_THREADS = 256  # each is a file to read at every sample
_WALK, _EDGE_WALK = 0.1, 0.001  # seconds for page tables: at a sample, and at a window's edge
_AT_LEAST = (
    "app.cpu_time is a lower bound: some processes ended with nobody waiting for them, and "
    "kernel.perf_event_paranoid allows no counter that would see them."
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

    def close(self) -> dict[str, object]:
        self._cpu.close()
        if not self._cpu.is_exact():
            self._result["notes"].append(_AT_LEAST)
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
        now = _queued_by_thread(tree) if threads <= _MOST_THREADS else {}
        if now:
            before, self._queued_by_thread = self._queued_by_thread, now
            self._queued += sum(max(0, now[thread] - before.get(thread, 0)) for thread in now)
            sample["queued_seconds"] = round(self._queued / 1e9, 4)
        return sample


def _queued_by_thread(tree: list[Process]) -> dict[str, int]:
    """Nanoseconds for which each was ready to run, but had no core."""
    queued = {}
    for process in tree:
        for thread in files.names_in(f"/proc/{process.pid}/task"):
            fields = files.peek(f"/proc/{process.pid}/task/{thread}/schedstat").split()
            # A kernel that keeps no account shows zeroes.
            if len(fields) > 2 and int(fields[2]):
                queued[thread] = int(fields[1])
    return queued
