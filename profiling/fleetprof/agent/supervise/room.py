"""Keeping a run within `max_bytes`, and off the last of a disk that others use too."""

import os
from collections.abc import Callable
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.protocol import ARRIVALS, SLICES
from fleetprof.protocol.workloads import CollectorSpec

_RESERVE_SHARE, _LEAST_RESERVE, _MOST_RESERVE = 0.1, 16 << 20, 1 << 30
_FULL_BYTES = 64 << 10
_RUNAWAY_BYTES = 1 << 30  # of output, beyond max_bytes
_FASTEST_FILL = 2 << 30  # bytes a second
_SHORTEST_REST, _LONGEST_REST = 0.02, 2.0
_SLICE_SECONDS = 0.005
_LOGS = ("setup.log", "teardown.log", "ready.log")
_OUTPUT = ("stdout", "stderr", "stdout" + ARRIVALS, "stderr" + ARRIVALS, *_LOGS)
_OTHER_UNITS = ("rank-", "task-")


class _Share:
    def __init__(self, collectors: list[CollectorSpec], cut: Callable[[str], None]) -> None:
        self.is_recorded, self.cut = bool(collectors), cut
        tools = (one for one in collectors if one["kind"] == "tool")
        self.unsent = {name for tool in tools for name in tool["discard"]}
        self.output = self.recorded = self.raw = 0


class Room:
    """Recordings give way first. Apps are ended only if their output can no longer be kept."""

    def __init__(self, folder: str, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        disk = os.statvfs(folder)
        share = _RESERVE_SHARE * disk.f_blocks * disk.f_frsize
        # A disk that was nearly full before we came still has room for a small run.
        most = min(_MOST_RESERVE, disk.f_bavail * disk.f_frsize / 2)
        self._reserve = min(max(share, _LEAST_RESERVE), most)
        self._shares: dict[str, _Share] = {}  # by folder
        self._output = self._recorded = self._raw = 0

    def admit(
        self, folder: str, collectors: list[CollectorSpec], cut: Callable[[str], None]
    ) -> None:
        """`cut(why)` is to stop the workload's recordings."""
        self._shares[folder] = _Share(collectors, cut)

    def settle(self, folder: str) -> loop.Steps[None]:
        """Weigh it a last time."""
        if folder in self._shares:
            yield from self._weigh(folder, self._shares.pop(folder))

    def watch(self, on_full: Callable[[str], None]) -> loop.Steps[None]:
        due = 0.0
        while True:
            free = files.free_bytes(self._folder)
            if loop.now() >= due or self._trouble(free):
                began = loop.now()
                for folder in list(self._shares):
                    if folder in self._shares:
                        yield from self._weigh(folder, self._shares[folder])
                due = loop.now() + max(1, 100 * (loop.now() - began))
            shortage, trouble = self._shortage(free), self._trouble(free)
            if shortage:
                for share in self._shares.values():
                    share.cut(shortage)
            if trouble:
                return on_full(trouble)
            rest = (free - self._reserve) / _FASTEST_FILL
            yield from loop.sleep(min(max(rest, _SHORTEST_REST), _LONGEST_REST))

    def _shortage(self, free: int) -> str | None:
        if self._recorded > self._max_bytes:
            return f"the run recorded over {self._max_bytes:,} bytes. Raise max_bytes."
        if free < self._reserve:
            where = os.path.dirname(self._folder)
            return f"{where} is nearly full. Free some space, or set another workdir."
        return None

    def _is_filled_by_tools(self) -> bool:
        """A tool can fill a small disk between two looks, which must not cost the apps."""
        return self._recorded + self._raw > max(self._reserve, self._output)

    def _trouble(self, free: int) -> str | None:
        """Why the run cannot go on."""
        if self._output > self._max_bytes + _RUNAWAY_BYTES:
            return "its apps' output is over 1 GiB more than max_bytes allows. Raise max_bytes."
        if self._is_filled_by_tools():
            return None
        if _FULL_BYTES <= free < self._reserve / 2 < self._output:
            where = os.path.dirname(self._folder)
            return f"its apps' output has nearly filled {where}. Set another workdir."
        return self.fullness()

    def fullness(self) -> str | None:
        if files.free_bytes(self._folder) >= _FULL_BYTES:
            return None
        where = os.path.dirname(self._folder)
        return f"{where} is full, so files may be cut short. Set another workdir."

    def _weigh(self, folder: str, share: _Share) -> loop.Steps[None]:
        """In slices, since a tool may make any tree."""
        output = sum(files.size(f"{folder}/{name}") for name in _OUTPUT)
        sizes = {False: 0, True: 0}  # by whether it is raw, and never sent
        folders = [(folder, False)] if share.is_recorded else []
        pause = loop.now() + _SLICE_SECONDS
        while folders:
            path, is_inside_raw = folders.pop()
            with suppress(OSError):
                for entry in os.scandir(path):
                    if entry.name in _OUTPUT or entry.name.startswith(_OTHER_UNITS):
                        continue
                    is_raw = (
                        is_inside_raw or entry.name in share.unsent or entry.name.endswith(SLICES)
                    )
                    if entry.is_dir(follow_symlinks=False):
                        folders.append((entry.path, is_raw))
                    else:
                        sizes[is_raw] += entry.stat(follow_symlinks=False).st_size
                    if loop.now() > pause:
                        yield from loop.sleep(0)
                        pause = loop.now() + _SLICE_SECONDS
        self._output += output - share.output
        self._recorded += sizes[False] - share.recorded
        self._raw += sizes[True] - share.raw
        share.output, share.recorded, share.raw = output, sizes[False], sizes[True]
