"""An app's processes, summed."""

from __future__ import annotations

import contextlib
import os

from . import files
from .sampling import Source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .processes import Process
    from .sampling import Sample
    from .unit import Unit

_MOST_THREADS = 256  # each is a file to read at every sample


class Tree(Source):
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._cpu = 0.0
        self._queued_by_thread: dict[str, int] = {}
        self._queued = 0

    def read(self) -> Sample:
        tree = self._unit.tree()
        living = [process for process in tree if not process.zombie]
        # A child reaped between two of our reads would seem to take its time with it.
        self._cpu = max(self._cpu, self._unit.cpu_seconds(tree))
        sample: Sample = {"cpu_seconds": round(self._cpu, 4)} if tree else {}
        if living:
            sample["rss"] = sum(process.rss for process in living)
            sample["threads"] = sum(process.threads for process in living)
            sample["processes"] = len(living)
        now = _queued_by_thread(tree) if sample.get("threads", 0) <= _MOST_THREADS else {}
        if now:
            before, self._queued_by_thread = self._queued_by_thread, now
            self._queued += sum(max(0, now[thread] - before.get(thread, 0)) for thread in now)
            sample["queued_seconds"] = round(self._queued / 1e9, 4)
        return sample


def _queued_by_thread(tree: list[Process]) -> dict[str, int]:
    """Nanoseconds for which each was ready to run, but had no core."""
    queued = {}
    for process in tree:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{process.pid}/task"):
                fields = files.read_bytes(f"/proc/{process.pid}/task/{thread}/schedstat").split()
                # A kernel that keeps no account shows zeroes.
                if len(fields) > 2 and int(fields[2]):
                    queued[thread] = int(fields[1])
    return queued
