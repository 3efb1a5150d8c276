"""The file of one recording: a line of JSON for each slice. docs/run-format.md has its layout."""

import json
import os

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
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Log:
    """Whatever has a number gets it by the order of its first mention, after the last header."""

    def __init__(self, path: str, origin: float) -> None:
        self._path, self._fd, self._origin = path, files.appender(path), origin
        # A recorder that was killed may have left half a line.
        self._header = b"\n" * bool(files.size(path)) + b'{"origin":%.6f}\n' % origin
        self.denied: set[str] = set()  # the files in /proc that were, since the last line
        self.looks = 0  # likewise
        self._threads = 0
        self._activities: dict[Wait, int] = {}
        self._stacks: dict[Path, int] = {}
        self._frames: dict[Frame, int] = {}
        self._waits: dict[tuple[Wait, Path | None], int] = {}
        self._unnamed: list[tuple[int, Path]] = []
        self._new: dict[str, list[Any]] = {}
        self._rows: list[int] = []
        self._samples: list[int] = []

    def close(self) -> None:
        os.close(self._fd)

    def thread(self, pid: int, tid: int, process: str, name: str) -> int:
        self._new.setdefault("threads", []).append((pid, tid, process, name))
        self._threads += 1
        return self._threads - 1

    def wait(self, wait: Wait, path: "Path | None" = None, pid: int = 0) -> int:
        number = self._waits.get((wait, path))
        if number is not None:
            return number
        if wait not in self._activities and len(self._activities) >= _MOST_ACTIVITIES:
            wait = waiting(wait.cause)._replace(call=wait.call, is_idle=wait.is_idle)
        if wait not in self._activities:
            self._activities[wait] = len(self._activities)
            self._new.setdefault("activities", []).append(wait)
        if path and path not in self._stacks:
            if path[0] and len(self._stacks) < _MOST_STACKS:
                self._stacks[path] = len(self._stacks)
                self._unnamed.append((pid, path))
            else:
                path = None
        if (wait, path) not in self._waits:
            self._waits[wait, path] = len(self._waits)
            stack = self._stacks[path] if path else NO_STACK
            self._new.setdefault("waits", []).extend((self._activities[wait], stack))
        return self._waits[wait, path]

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
        line: dict[str, Any] = dict(
            self._new, t=round(1e6 * (now - self._origin)), looks=self.looks
        )
        line.update({"denied": sorted(self.denied)} if self.denied else {})
        if self._rows:
            line.update(rows=self._rows, samples=self._samples)
        data = self._header + _encode(line).encode() + b"\n"
        self._header, self._new, self._rows, self._samples = b"", {}, [], []
        self.denied, self.looks = set(), 0
        files.write_all(self._fd, data)
        return len(data)

    def _frame(self, frame: "Frame") -> int:
        if frame not in self._frames:
            self._frames[frame] = len(self._frames)
            self._new.setdefault("frames", []).append(frame)
        return self._frames[frame]
