"""The resident memory of a tree of processes, with a page that several share counted once."""

import os
import re
import time

from fleetprof.agent import files
from fleetprof.agent.processes.procfs import Process

_NEGLIGIBLE_SHARE = 0.02
_CPU_SHARE, _MOST_SAVED_SECONDS = 0.005, 0.2
_PSS = re.compile(rb"^Pss: +(\d+)", re.MULTILINE)


class Memory:
    """To learn what is shared, the kernel walks every page table, so that has a budget of time."""

    def __init__(self) -> None:
        self._file = "smaps_rollup" if os.path.exists("/proc/self/smaps_rollup") else "smaps"
        self._budget, self._topped_up = _MOST_SAVED_SECONDS, time.monotonic()
        self._shared: dict[
            tuple[int, int], int
        ] = {}  # by how much each one's RSS exceeds its share
        self._walked: dict[tuple[int, int], int] = {}  # the same, of a walk that is under way
        self._walking: set[tuple[int, int]] = set()
        self.is_exact = True

    def read(self, living: list[Process], seconds: float) -> int | None:
        """None if that cannot be told within the budget, and within `seconds` of CPU time."""
        sizes = {(one.pid, one.start): _resident(one) for one in living}
        total, largest = sum(sizes.values()), max(sizes.values())
        if total - largest <= _NEGLIGIBLE_SHARE * largest:
            return total
        self._walk(living, sizes, seconds)
        if self._shared.keys() != sizes.keys():  # a fork or an exit changes everyone's share
            return None
        return max(largest, sum(max(0, sizes[key] - self._shared[key]) for key in sizes))

    def _walk(
        self, living: list[Process], sizes: dict[tuple[int, int], int], seconds: float
    ) -> None:
        now, began = time.monotonic(), time.process_time()
        self._budget = min(_MOST_SAVED_SECONDS, self._budget + _CPU_SHARE * (now - self._topped_up))
        self._topped_up = now
        # Half of the budget is kept for when the processes change, and the last walk is void.
        least = _MOST_SAVED_SECONDS / 2 if self._shared.keys() == sizes.keys() else 0
        if self._budget <= least:
            return
        if self._walking != sizes.keys():
            self._walking, self._walked = set(sizes), {}
        for process in living:
            key = process.pid, process.start
            if key not in self._walked and time.process_time() - began < seconds:
                self._walked[key] = sizes[key] - self._share_of(process, sizes[key])
        self._budget -= time.process_time() - began
        if len(self._walked) == len(sizes):
            self._shared, self._walked = self._walked, {}

    def _share_of(self, process: Process, resident: int) -> int:
        try:
            text = files.read_bytes(f"{_folder(process)}/{self._file}")
        except PermissionError:
            self.is_exact = False
            return resident
        except OSError:
            return 0  # it has just ended
        return 1024 * sum(map(int, _PSS.findall(text)))


def _folder(process: Process) -> str:
    """A main thread that has exited shows no memory, though its other threads have it."""
    folder = f"/proc/{process.pid}"
    others = files.names_in(folder + "/task") if process.state == b"Z" else ()
    return next((f"{folder}/task/{one}" for one in others if int(one) != process.pid), folder)


def _resident(process: Process) -> int:
    text = files.peek(_folder(process) + "/stat") if process.state == b"Z" else b""
    return Process(process.pid, text).rss if text else process.rss
