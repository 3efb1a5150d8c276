"""The resident memory of a tree of processes, with a page that several share counted once."""

import os
import re
import resource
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
        self._mapped = 0  # at the last walk
        self.is_exact = True

    def read(self, living: list[Process], seconds: float) -> int | None:
        """None if that cannot be told within the budget, and within `seconds` of CPU time."""
        sizes = {(one.pid, one.start): _resident(one) for one in living}
        total, largest = sum(sizes.values()), max(sizes.values())
        if total - largest <= _NEGLIGIBLE_SHARE * largest:
            return total
        # A fork, an exit or a first touch of shared memory changes everyone's share.
        mapped = sum(map(_mapped, living))
        has_grown = abs(mapped - self._mapped) > _NEGLIGIBLE_SHARE * largest
        is_void = has_grown or self._shared.keys() != sizes.keys()
        # Most of the budget is kept for that.
        may_walk = self._top_up() > (0 if is_void else 0.9 * _MOST_SAVED_SECONDS)
        if may_walk and self._walk(living, sizes, seconds):
            self._mapped, is_void = mapped, False
        if is_void:
            return None
        return max(largest, sum(max(0, sizes[key] - self._shared[key]) for key in sizes))

    def _top_up(self) -> float:
        was, self._topped_up = self._topped_up, time.monotonic()
        self._budget = min(_MOST_SAVED_SECONDS, self._budget + _CPU_SHARE * (self._topped_up - was))
        return self._budget

    def _walk(
        self, living: list[Process], sizes: dict[tuple[int, int], int], seconds: float
    ) -> bool:
        """Whether it got to the end. If not, the next call goes on from here."""
        began = time.process_time()
        if self._walking != sizes.keys():
            self._walking, self._walked = set(sizes), {}
        for process in living:
            key = process.pid, process.start
            if key not in self._walked and time.process_time() - began < seconds:
                self._walked[key] = sizes[key] - self._share_of(process, sizes[key])
        self._budget -= time.process_time() - began
        if len(self._walked) < len(sizes):
            return False
        self._shared, self._walked = self._walked, {}
        return True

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


def _mapped(process: Process) -> int:
    """Its resident bytes of files and shared memory."""
    pages = files.peek(_folder(process) + "/statm").split()[2:3]
    return int(pages[0]) * resource.getpagesize() if pages else 0
