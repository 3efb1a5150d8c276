"""An app's processes, summed."""

from fleetprof.agent import files
from fleetprof.agent.processes.procfs import Process
from fleetprof.agent.samplers.sampling import Sampler

_MOST_THREADS = 256  # each is a file to read at every sample


class Tree(Sampler):
    def open(self) -> None:
        self._cpu = 0.0
        self._queued_by_thread: dict[str, int] = {}
        self._queued = 0

    def read(self) -> dict[str, object]:
        tree = self.subject.tree()
        living = [process for process in tree if not process.zombie]
        # A child reaped between two of our reads would seem to take its time with it.
        self._cpu = max(self._cpu, sum(process.cpu for process in tree) + self.subject.reaped_cpu())
        sample: dict[str, object] = {"cpu_seconds": round(self._cpu, 4)} if tree else {}
        threads = sum(process.threads for process in living)
        if living:
            sample["rss"] = sum(process.rss for process in living)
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
