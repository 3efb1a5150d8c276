"""From py-spy's traces to CPU seconds.

A trace says when a running thread was first seen in each new stack, and not how long it ran there.
So a stack is given the thread's CPU time until the next. As py-spy samples at random moments, how
much that is does not depend on the stack.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from fleetprof.agent.stacks.table import FINEST_BUCKET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Stack = tuple[tuple[str, str, int | None], ...]  # functions, files and lines, from the root
    Change = tuple[float, Stack]
    Edge = tuple[float, str]  # of a window; with a name for the kind of stretch that it begins
    Row = tuple[float, Stack, float, str]  # with its time, CPU seconds and thread's name
    Held = tuple[float, float, float, int]  # from when to when; CPU seconds with the GIL; samples

# A thread that ran for so many periods was sampled: all but once in 1,000 times, and once in 20.
_SURELY, _LIKELY = 7, 3
# As long as the native profile's rows, each of which is shared among those of its moment. A thread
# with longer rows would be missing from most moments, and lose its seconds to the others.
_ROW_SECONDS = FINEST_BUCKET
_FEWEST_SAMPLES, _MOST_SPANS = 500, 500


class ThreadClock:
    """A thread's CPU time, as it was read now and then."""

    def __init__(self, now: float) -> None:
        self.times, self._used, self._read = [now], [0.0], now
        self.name = ""  # the thread's

    def add(self, now: float, seconds: float) -> None:
        """It has used so much since the last reading."""
        if seconds > 0:
            if self._read > self.times[-1]:
                self.times.append(self._read)
                self._used.append(self._used[-1])
            self.times.append(now)
            self._used.append(self._used[-1] + seconds)
        self._read = now

    def at(self, time: float) -> float:
        after = bisect_right(self.times, time)
        if after in (0, len(self.times)):
            return self._used[max(0, after - 1)]
        start, first = self.times[after - 1], self._used[after - 1]
        return first + (self._used[after] - first) * (time - start) / (self.times[after] - start)

    def cuts(self, start: float, end: float) -> list[float]:
        """The multiples of `_ROW_SECONDS` in between, from just before to just after each use."""
        found: set[int] = set()
        first = max(1, bisect_right(self.times, start))
        for at in range(first, min(bisect_left(self.times, end) + 1, len(self.times))):
            if self._used[at] > self._used[at - 1]:
                since, until = max(start, self.times[at - 1]), min(end, self.times[at])
                found.update(range(int(since / _ROW_SECONDS), int(until / _ROW_SECONDS) + 2))
        return [cut for n in sorted(found) for cut in [n * _ROW_SECONDS] if start < cut < end]

    def forget(self, before: float) -> None:
        old = max(0, bisect_right(self.times, before) - 1)
        del self.times[:old], self._used[:old]


def changes_in(trace: list[dict[str, "Any"]], origin: float) -> dict[int, list["Change"]]:
    """By thread. `trace` has Chrome's events, which enter and leave frames."""
    found: dict[int, list[Change]] = {}
    stacks: dict[int, Stack] = {}
    for event in trace:
        thread, time = event["tid"], origin + event["ts"] / 1e6
        stack, changes = stacks.get(thread, ()), found.setdefault(thread, [])
        if event["ph"] == "B":
            place = event["args"]
            stack += ((event["name"], place["filename"], place["line"] or None),)
        else:
            stack = stack[:-1]
        if changes and changes[-1][0] == time:
            changes.pop()
        stacks[thread] = stack
        changes.append((time, stack))
    # It leaves all frames as it ends, which is not to say that the threads did.
    end = origin + trace[-1]["ts"] / 1e6 if trace else None
    return {thread: own[:-1] if own[-1] == (end, ()) else own for thread, own in found.items()}


def add_held(spans: list["Held"], new: "Held") -> None:
    """Spans are joined where they overlap, or have too few samples to say much."""
    while spans:
        last = spans[-1]
        is_apart = last[1] <= new[0] and min(last[3], new[3]) >= _FEWEST_SAMPLES
        if is_apart and len(spans) < _MOST_SPANS:
            break
        new = min(last[0], new[0]), max(last[1], new[1]), last[2] + new[2], last[3] + new[3]
        spans.pop()
    spans.append(new)


class Stretch:
    """What one recording covers. The first of `edges` is its start."""

    def __init__(self, edges: list["Edge"], end: float, period: float) -> None:
        self._edges, self._end, self._period = edges, end, period
        self._edge_cells = {int(at / _ROW_SECONDS) for at, _ in [*edges, (end, "")]}

    def rows(
        self, threads: list[tuple[list["Change"], ThreadClock]], with_gil: float | None
    ) -> list["Row"]:
        """`with_gil` is the number of samples, if only the thread that held the GIL was seen.

        A long silence is then either one line that held it, or work without it. That number tells.
        """
        every = [row for changes, clock in threads for row in self._shared_out(changes, clock)]
        share, silent = 1.0, sum(row[2] for row, is_late in every if is_late)
        if with_gil is not None and silent:
            left = with_gil * self._period - sum(row[2] for row, is_late in every if not is_late)
            share = min(1.0, max(0.0, left / silent))
        rows = [(*row[:2], row[2] * share, row[3]) if is_late else row for row, is_late in every]
        return sorted((row for row in rows if row[2]), key=lambda row: row[0])

    def _shared_out(
        self, changes: list["Change"], clock: ThreadClock
    ) -> Iterator[tuple["Row", bool]]:
        """Each row, and whether it comes long after its stack was seen."""
        steps = self._steps(changes, clock)
        for (start, stack), (end, _) in zip(steps, [*steps[1:], (self._end, ())]):
            if not stack:
                continue
            inner = clock.cuts(start, end)
            first = used = clock.at(start)
            for since, until in zip([start, *inner], [*inner, end]):
                before, used = used, clock.at(until)
                if used > before:
                    is_late = (before + used) / 2 - first > _LIKELY * self._period
                    moment = self._moment((since + until) / 2)
                    yield (moment, stack, used - before, clock.name), is_late

    def _moment(self, time: float) -> float:
        """The same for all threads, unless that might cross an edge."""
        cell = int(time / _ROW_SECONDS)
        return time if cell in self._edge_cells else (cell + 0.5) * _ROW_SECONDS

    def _steps(self, changes: list["Change"], clock: ThreadClock) -> list["Change"]:
        """The stack that counts from each moment on. None is carried over an edge unseen."""
        times = [time for time, _ in changes]
        steps: list[Change] = []
        last_seen: dict[str, Stack] = {}
        silence: dict[str, float] = {}  # CPU seconds since the last change
        for (start, kind), (end, _) in zip(self._edges, [*self._edges[1:], (self._end, "")]):
            first, after = bisect_left(times, start), bisect_left(times, end)
            unseen = clock.at(times[first] if first < after else end) - clock.at(start)
            silence[kind] = silence.get(kind, 0) + unseen
            if silence[kind] > _SURELY * self._period:  # so it was seen, and had not changed
                stack = changes[first - 1][1] if first else ()
            elif first < after:
                stack = changes[first][1]
            else:  # too short to be sampled, so an earlier repeat of the window stands for it
                stack = last_seen.get(kind, ())
            steps += [(start, stack), *changes[first:after]]
            last_seen[kind] = steps[-1][1]
            silence = {} if first < after else silence
        return steps
