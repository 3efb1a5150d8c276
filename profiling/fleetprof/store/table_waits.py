"""The rows of the table `waits`: queued and blocked time, each row within one window."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from fleetprof.formats.folded import folded
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import StackTable
from fleetprof.model.run import Capture, Execution
from fleetprof.model.selection import captures_of
from fleetprof.model.wall_cuts import cut_at, divided, waiting
from fleetprof.model.wall_profiles import by_thread
from fleetprof.model.wall_time import WallTime
from fleetprof.store.table_rows import Row, WindowIndex, place

# The table has no column for a row's end, so a long wait is shared out over rows of a second.
# Where thousands of threads sleep for hours, its rows are longer, to add no more than so many.
_LONGEST_ROW_SECONDS, _MOST_ADDED_ROWS = 1.0, 1_000_000
_KINDS = dict.fromkeys(("waiter", "reason", "id", "number"), "i4") | {"time": "f8", "seconds": "f8"}


class WaitRows:
    """A wait has numbers for its thread, its cause and target, its stack and its window."""

    def __init__(
        self, executions: Iterable[Execution], index: Callable[[str], WindowIndex]
    ) -> None:
        found = [
            (execution, capture, by_thread(waiting(capture.reading.wall_time)))
            for execution, capture in captures_of(executions)
            if capture.reading.wall_time
        ]
        self._table = found[0][2].table if found else StackTable()
        self._threads: list[Row] = []
        self._reasons = defaultdict[tuple[str, str | None], int](count().__next__)
        self._windows = defaultdict[str | None, int](count().__next__)
        self._thread_count = 0
        spanned = sum(float((wall.end - wall.start).sum()) for _, _, wall in found)
        longest = max(_LONGEST_ROW_SECONDS, spanned / _MOST_ADDED_ROWS)
        parts = [
            self._numbered(execution, capture, divided(wall, longest), index(execution.host))
            for execution, capture, wall in found
        ]
        none = {name: np.zeros(0, kind) for name, kind in _KINDS.items()}
        self.columns = {name: np.concatenate([p[name] for p in (none, *parts)]) for name in none}

    def __len__(self) -> int:
        return len(self.columns["time"])

    def _numbered(
        self, execution: Execution, capture: Capture, wall: WallTime, index: WindowIndex
    ) -> dict[str, IntArray]:
        wall = cut_at(wall, edges := np.array(index.edges, float))
        _, firsts, stretch = np.unique(
            edges.searchsorted(wall.start, "right"), return_index=True, return_inverse=True
        )
        windows = [
            self._windows[capture.window or index.innermost(start) or execution.round]
            for start in wall.start[firsts].tolist()
        ]
        reasons = [self._reasons[one.cause, one.target] for one in wall.activities]
        first = self._thread_count
        self._thread_count += len(wall.threads)
        self._threads.append(
            place(execution, capture.collector, None)
            | {
                "waiter": list(range(first, self._thread_count)),
                "process": [thread.process for thread in wall.threads],
                "pid": [thread.pid for thread in wall.threads],
                "thread": [thread.name for thread in wall.threads],
            }
        )
        return {
            "waiter": (wall.thread + first).astype(np.int32),
            "reason": np.array(reasons, np.int32)[wall.activity],
            "id": wall.table.by_function()[wall.stack],
            "number": np.array(windows, np.int32)[stretch],
            "time": wall.start,
            "seconds": wall.seconds,
        }

    def threads(self) -> Iterator[Row]:
        return iter(self._threads)

    def reasons(self) -> Iterator[Row]:
        for (cause, target), number in self._reasons.items():
            yield {"reason": number, "cause": cause, "target": target}

    def windows(self) -> Iterator[Row]:
        return ({"number": number, "window": id} for id, number in self._windows.items())

    def stacks(self) -> Iterator[Row]:
        """A stack that is only its thread's name has no function."""
        table, used = self._table, np.unique(self.columns["id"])
        texts = folded(table, used, qualified=True)
        for id, leaf, text in zip(used.tolist(), table.leaf[used].tolist(), texts, strict=True):
            function = table.frames[leaf].function if ";" in text else None
            yield {"id": id, "stack": text, "function": function}
