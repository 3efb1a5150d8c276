"""The file of one recording: a line of JSON for each slice. docs/run-format.md has its layout."""

import json
import os
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.context.wait import Wait, waiting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fleetprof.agent.stacks.table import Frame
    from fleetprof.agent.waits.naming import Naming, Path

# In place of a wait's number: on a core or queued for one; ended; in a wait that is our doing.
READY, GONE, OURS = -1, -2, -3
ROW = ("thread", "start", "end", "running", "queued", "slept", "then")
SAMPLE = ("row", "wait", "weight")
NO_STACK = -1
_MOST_ACTIVITIES = _MOST_STACKS = 20_000  # beyond which new ones lose their targets, or their stack
_MOST_WITH_PIDS = 10_000  # activities, of which each child of a build would take one
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Log:
    """Whatever has a number gets it by the order of its first mention, after the last header."""

    def __init__(self, path: str, origin: float) -> None:
        self._path, self._fd, self._origin = path, files.appender(path), origin
        # A recorder that was killed may have left half a line.
        header = b'{"origin":%.6f,"cpus":%d}\n' % (origin, os.cpu_count() or 1)
        self._header = b"\n" * bool(files.size(path)) + header
        self._lines = self._last = 0
        self._dropped: set[str] = set()  # what the caps have cost, since the last line
        self.denied: set[str] = set()  # the files in /proc that were, since the last line
        self.looks = 0  # likewise
        self._threads = 0
        self._activities: dict[Wait, int] = {}
        self._stacks: dict[object, int] = {}
        self._frames: dict[Frame, int] = {}
        self._waits: dict[tuple[int, int], int] = {}  # by activity and stack
        self._met: dict[tuple[Wait, Path | None], int] = {}  # a shortcut to those
        self._unnamed: list[tuple[int, Path]] = []
        self._new: dict[str, list[Any]] = {}
        self._rows: list[int] = []
        self._samples: list[int] = []

    def close(self) -> None:
        with suppress(OSError):
            files.write_all(self._fd, self.ending())
        os.close(self._fd)

    def ending(self) -> bytes:
        """The last line, by which a reader knows that it has all."""
        return b'{"n":%d,"end":%d}\n' % (self._lines, self._last) if self._lines else b""

    def thread(self, pid: int, tid: int, process: str, name: str) -> int:
        self._new.setdefault("threads", []).append((pid, tid, process, name))
        self._threads += 1
        return self._threads - 1

    def wait(self, wait: Wait, path: "Path | None" = None, pid: int = 0) -> int:
        number = self._met.get((wait, path))
        if number is None:
            pair = self._activity(wait), self._stack(path, pid)
            if pair not in self._waits:
                self._waits[pair] = len(self._waits)
                self._new.setdefault("waits", []).extend(pair)
            if len(self._met) >= _MOST_STACKS:
                self._met.clear()
            number = self._met[wait, path] = self._waits[pair]
        return number

    def _activity(self, wait: Wait) -> int:
        known = self._activities
        if wait not in known and wait.holder and len(known) >= _MOST_WITH_PIDS:
            wait = wait._replace(holder=(wait.holder[0], 0))
            self._dropped.add("pids")
        if wait not in known and len(known) >= _MOST_ACTIVITIES:
            self._dropped.update(["targets"] if wait.target else [])
            wait = waiting(wait.cause)._replace(call=wait.call, is_idle=wait.is_idle)
        if wait not in known:
            known[wait] = len(known)
            self._new.setdefault("activities", []).append(wait)
        return known[wait]

    def _stack(self, path: "Path | None", pid: int) -> int:
        if not (path and path[0]):
            return NO_STACK
        # Sites are made anew as a process's maps are read again, so the named go by their content.
        sites = [(s.frame, s.address, s.inlined) if hasattr(s, "frame") else s for s in path[0]]
        key = path[1], tuple(sites)
        if key not in self._stacks:
            if len(self._stacks) >= _MOST_STACKS:
                self._dropped.add("stacks")
                return NO_STACK
            self._stacks[key] = len(self._stacks)
            self._unnamed.append((pid, path))
        return self._stacks[key]

    def row(
        self,
        thread: int,
        span: tuple[float, float],
        counts: tuple[float, float],
        has_slept: bool,
        then: int,
        samples: dict[int, float],
    ) -> None:
        """`counts` are seconds running and queued. `then` holds until the thread's next row."""
        row = len(self._rows) // len(ROW)
        times = span[0] - self._origin, span[1] - self._origin, *counts
        self._rows += (thread, *[round(1e6 * one) for one in times], int(has_slept), then)
        for wait, seconds in samples.items():
            self._samples += row, wait, max(1, round(1e4 * seconds))

    def brief(self, thread: int, span: tuple[float, float], running: float) -> None:
        times = span[0] - self._origin, span[1] - self._origin, running
        self._new["brief"] = [thread, *[round(1e6 * one) for one in times]]

    def count_rows(self) -> int:
        return len(self._rows) // len(ROW)

    def write(self, now: float, naming: "Naming | None") -> int:
        """Returns the bytes that it took. A stack is told once its names have been read."""
        if naming and self._unnamed and naming.is_ready():
            stacks = naming.frames(self._unnamed)
            self._new["stacks"] = [list(map(self._frame, frames)) for frames in stacks]
            self._unnamed = []
            naming.ask_profiles(self._path, self._new.get("frames", []))
        self._last = round(1e6 * (now - self._origin))
        line: dict[str, Any] = dict(self._new, n=self._lines, t=self._last, looks=self.looks)
        line.update({"denied": sorted(self.denied)} if self.denied else {})
        line.update({"dropped": sorted(self._dropped)} if self._dropped else {})
        if self._rows:
            line.update(rows=self._rows, samples=self._samples)
        data = self._header + _encode(line).encode() + b"\n"
        self._header, self._new, self._rows, self._samples = b"", {}, [], []
        self.denied, self._dropped, self.looks = set(), set(), 0
        self._lines += 1
        files.write_all(self._fd, data)
        return len(data)

    def _frame(self, frame: "Frame") -> int:
        if frame not in self._frames:
            self._frames[frame] = len(self._frames)
            self._new.setdefault("frames", []).append(frame)
        return self._frames[frame]
