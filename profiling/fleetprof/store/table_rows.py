"""A run as the rows of its tables. A list in a row stands for one row for each of its items."""

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress, count, islice, pairwise
from operator import attrgetter
from typing import Any

from numpy.typing import DTypeLike

from fleetprof.agent.stacks.table import TRUNCATED
from fleetprof.formats.folded import folded
from fleetprof.model.arrays import FloatArray, IntArray, np, run_starts
from fleetprof.model.figures import round_values
from fleetprof.model.profile_choice import profiles_in
from fleetprof.model.profiles import Owner, Profile, StackTable, numbered
from fleetprof.model.readings import Event, Labels, Scalar, Series
from fleetprof.model.run import Capture, Execution, Stages, StoredRun, Window
from fleetprof.model.selection import Selection, captures_of, counted_windows, over_rounds
from fleetprof.model.window_names import variant_labels
from fleetprof.store.totals import first_start, totals

Row = dict[str, Any]
_STACKS_IN_A_ROW = 32
_OF_LEAF = {"function": "function", "module": "module", "file": "file", "line": "known_line"}


class WindowIndex:
    """Which windows, as one host stamped them, hold a moment or meet a stretch of time."""

    def __init__(self, windows: Sequence[Window], host: str) -> None:
        self.edges = sorted({edge for window in windows for edge in window.span(host)})
        # For each stretch between two edges, the windows that cover it, outermost first.
        self._covering: list[list[Window]] = [[] for _ in range(len(self.edges) + 1)]
        for window in sorted(windows, key=lambda one: (one.span(host)[0], -one.span(host)[1])):
            start, end = window.span(host)
            for stretch in range(bisect_right(self.edges, start), bisect_right(self.edges, end)):
                self._covering[stretch].append(window)

    def innermost(self, time: float) -> str | None:
        covering = self._covering[bisect_right(self.edges, time)]
        return covering[-1].id if covering else None

    def meeting(self, start: float, end: float) -> list[Window]:
        stretches = self._covering[
            bisect_right(self.edges, start) : bisect_left(self.edges, end) + 1
        ]
        return list({window.id: window for covering in stretches for window in covering}.values())


class Points:
    """The times and values of series, which take seconds to write and read as text."""

    def __init__(self) -> None:
        self._lengths, self._times, self._values = array("q"), array("d"), array("d")
        self._windows = array("i")

    def __len__(self) -> int:
        return len(self._times)

    def lines(self, series: Iterator[Row]) -> Iterator[Row]:
        """The rows, each with a number in place of its points."""
        for line, row in enumerate(series):
            self._lengths.append(len(row["time"]))
            self._times.fromlist(row.pop("time"))
            self._windows.fromlist(row.pop("window"))
            self._values.frombytes(np.array(row.pop("value"), float).tobytes())
            yield row | {"line": line}

    def columns(self) -> dict[str, IntArray]:
        return {
            "point": np.arange(len(self._times)),
            "line": np.repeat(np.arange(len(self._lengths), dtype=np.int32), self._lengths),
            "time": np.asarray(self._times),
            "value": np.asarray(self._values),
            "number": np.asarray(self._windows),
        }


class Rows:
    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self.index = cache(partial(WindowIndex, run.windows))
        self._window_numbers = defaultdict[str | None, int](count().__next__)
        # The cluster's own metrics belong to no host.
        self._executions = [*run.executions, Execution("", None, run.folder, captures=run.cluster)]

    def series(self) -> Iterator[Row]:
        for execution, capture in captures_of(self._executions):
            clock, windows = None, []
            for series in (one for one in capture.reading.series if one.times):
                # Most series of a capture share their times.
                if clock != (series.start, series.times):
                    clock = (series.start, series.times)
                    windows = self._windows_of(execution, capture, series)
                points: dict[str, list[Any]] = {"time": series.times, "value": series.values}
                points["window"] = windows
                if series.has_pauses:
                    is_row = [value is not None for value in series.values]
                    points = {name: [*compress(own, is_row)] for name, own in points.items()}
                about: Row = {"metric": series.name, "unit": series.unit}
                about |= place(execution, capture.collector, None)
                yield about | {"device": _device(series.labels)} | points
        for execution in self._run.executions:
            index, numbers = self.index(execution.host), self._window_numbers
            for series in execution.metric_series:
                windows = [numbers[index.innermost(t) or execution.round] for t in series.times]
                about = {"metric": series.name, "unit": series.unit, "device": None}
                points = {"time": series.times, "value": series.values, "window": windows}
                yield about | place(execution, "metrics", None) | points

    def _windows_of(self, execution: Execution, capture: Capture, series: Series) -> list[int]:
        """The number of each row's window."""
        index, numbers = self.index(execution.host), self._window_numbers
        if capture.window or not index.edges:
            return [numbers[capture.window or execution.round]] * len(series.times)
        # A sample taken as a window closes comes just after it, but its interval lies within.
        intervals = pairwise([first_start(series), *series.times])
        return [numbers[index.innermost((a + b) / 2) or execution.round] for a, b in intervals]

    def window_names(self) -> Iterator[Row]:
        """Of the numbers that `series` has given."""
        yield from ({"number": n, "window": id} for id, n in self._window_numbers.items())

    def scalars(self) -> Iterator[Row]:
        for execution in self._executions:
            for collector, window, scalars in self._scalars(execution):
                if scalars:
                    yield place(execution, collector, window) | _as_lists(scalars)
        for one in (window for window in self._run.windows if window.recorded):
            own = [Scalar(name, number.value, number.unit) for name, number in one.recorded.items()]
            yield {"collector": "harness", "window": one.id} | _as_lists(own)

    def _scalars(self, execution: Execution) -> Iterator[tuple[str, str | None, list[Scalar]]]:
        if execution.app is not None and self._run.apps[execution.app].kind != "imported":
            own = [Scalar("runtime", execution.seconds, "s"), Scalar("exit", execution.exit, "")]
            if execution.cpu_seconds is not None:
                own.append(Scalar("cpu_time", execution.cpu_seconds, "s"))
            yield "app", execution.round, own
            yield "metrics", execution.round, self._run.metrics_of(execution)
            for id, values in execution.window_metrics.items():
                found = (one for one in self._run.metrics_of(execution) if one.name in values)
                yield "metrics", id, [replace(one, value=values[one.name]) for one in found]
        for capture in execution.captures:
            whole = capture.window or execution.round
            yield capture.collector, whole, totals(execution, capture)
            if self._run.windows and (timed := [s for s in capture.reading.series if s.times]):
                start, end = min(map(first_start, timed)), max(one.times[-1] for one in timed)
                for window in self.index(execution.host).meeting(start, end):
                    if window.id not in (whole, execution.round):
                        yield capture.collector, window.id, totals(execution, capture, window)

    def events(self) -> Iterator[Row]:
        # Not as lists: DuckDB takes 2,048 rows at a time, however long each is.
        stages = (_reached(self._run, stage) for stage in Stages._fields)
        for event in heapq.merge(self._run.events, *stages, key=attrgetter("time")):
            yield {
                "host": event.host,
                "app": event.app,
                "window": self.index(event.host or "").innermost(event.time),
                "time": event.time,
                "name": event.name,
                "detail": event.detail,
            }
        labels: dict[str | None, dict[str, str]] = {}  # with those of the windows around each
        counted = counted_windows(self._run) if self._run.windows else ()
        for window in self._run.windows:
            labels[window.id] = labels.get(window.parent, {}) | window.labels
            detail = {
                "name": window.name,
                "end": window.end,
                "parent": window.parent,
                "labels": labels[window.id],
                "is_round": window.is_round,
                "variant": window.variant,
                "warmup": window.warmup,
                "profiled": window.profiled,
                "counted": window.id in counted,
            } | ({"overhead": window.overhead} if window.overhead else {})
            yield {"window": window.id, "time": window.start, "name": "window", "detail": detail}


def metric_rows(run: StoredRun) -> Iterator[Row]:
    """Each metric over its hosts in a typical round of each variant, as the page draws it."""
    labels = variant_labels(run)
    has_metrics = any(app.metrics for app in run.apps.values())
    for variant, part in Selection(run).by_variant().items() if has_metrics else ():
        for app, (_, metrics) in round_values(part).items():
            for metric in run.apps[app].metrics:
                if (own := metrics[metric.name]).values:
                    yield {
                        "run": run.id,
                        "app": app,
                        "metric": metric.name,
                        "value": over_rounds(own.values),
                        "unit": metric.unit,
                        "over_hosts": own.over_hosts,
                        "counted_rounds": len(own.values),
                        "variant": variant,
                        "labels": labels.get(variant or "", {}),
                    }


def _as_lists(scalars: list[Scalar]) -> Row:
    return {
        "metric": [scalar.name for scalar in scalars],
        "value": [scalar.value for scalar in scalars],
        "unit": [scalar.unit for scalar in scalars],
        "device": [_device(scalar.labels) for scalar in scalars],
        "quality": [None if scalar.value is None else scalar.quality for scalar in scalars],
    }


def _reached(run: StoredRun, stage: str) -> Iterator[Event]:
    """Made one by one: as objects, the events of 100,000 tasks weigh 100 MB."""
    time = attrgetter(f"stages.{stage}")
    for task in sorted(filter(time, run.executions), key=time):
        detail = {"task": task.task, "attempt": task.attempt}
        detail |= {"round": task.round} if task.round else {}
        yield Event(time(task), f"task.{stage}", detail, task.host, task.app)


def place(execution: Execution, collector: str, window: str | None) -> Row:
    return {
        "host": execution.host or None,
        "app": execution.app,
        "collector": collector,
        "window": window,
        "rank": execution.rank,
        "task": execution.task,
    }


def _device(labels: Labels) -> str | None:
    """Which piece of the host a value is of: a disk, a GPU, a RAPL zone, a PCP instance."""
    return next((value for label, value in labels.items() if label != "process"), None)


class StackRows:
    """A sample has numbers for its stack, leaf, owner and bucket: one profile at one time."""

    def __init__(
        self, executions: Iterable[Execution], index: Callable[[str], WindowIndex]
    ) -> None:
        self._index = index
        # Time off a CPU has no place in a table whose sums are taken for CPU time.
        self._found = [f for f in profiles_in(executions) if f.profile.kind in ("cpu", "other")]
        self._table = table = self._found[0].profile.table if self._found else StackTable()
        self._firsts = [run_starts(one.profile.time) for one in self._found]
        self._stand_ins, self._counts = _stand_ins(table), np.zeros(len(table), np.int64)
        self._most_samples, self._are_small = 0, True
        known = (owner for one in self._found for owner in one.profile.owners)
        self._owners = {owner: n for n, owner in enumerate(dict.fromkeys(known), 1)}
        # Without owners, the first frame may still tell the thread.
        self._roots = table.root
        self._threads = np.unique(self._roots[1:])
        for profile in self._merged():
            np.add.at(self._counts, table.by_function()[profile.stack], 1)
            self._most_samples = max(self._most_samples, int(profile.samples.max(initial=0)))
            self._are_small &= _are_small(profile.weight)

    def _merged(self) -> Iterator[Profile]:
        """Made anew for each pass: together they would weigh as much again as the run."""
        return (one.profile.merged(self._stand_ins) for one in self._found)

    def __len__(self) -> int:
        return int(self._counts.sum())

    def names(self) -> Iterator[Row]:
        """Several stacks to a row, since encoding a row costs more than its text does."""
        used = np.flatnonzero(self._counts)
        texts = folded(self._table, used, qualified=True)
        for first in range(0, len(used), _STACKS_IN_A_ROW):
            some = used[first : first + _STACKS_IN_A_ROW]
            yield {"id": some.tolist(), "stack": list(islice(texts, len(some)))}

    def leaves(self) -> Iterator[Row]:
        for first in range(0, len(self._table.frames), _STACKS_IN_A_ROW):
            some = self._table.frames[first : first + _STACKS_IN_A_ROW]
            columns = {name: list(map(attrgetter(own), some)) for name, own in _OF_LEAF.items()}
            yield columns | {"leaf": list(range(first, first + len(some)))}

    def owners(self) -> Iterator[Row]:
        """Number 0 is for the rows whose owner is not known."""
        yield {"owner": 0} | dict.fromkeys(Owner._fields)
        yield from ({"owner": number} | one._asdict() for one, number in self._owners.items())
        for number, root in enumerate(self._threads.tolist(), len(self._owners) + 1):
            name = self._table.frames[root].function
            yield {"owner": number, "thread": None if name == TRUNCATED else name}

    def buckets(self) -> Iterator[Row]:
        number = 0
        for (execution, capture, profile), firsts in zip(self._found, self._firsts, strict=True):
            times = profile.time[firsts].tolist() if len(profile.time) else [None]
            index = self._index(execution.host)
            inner = [None if t is None or not index.edges else index.innermost(t) for t in times]
            # Two CPU events of one recording saw the same seconds.
            timed = next((one for one in capture.reading.profiles if one.is_cpu_time), None)
            counts = not capture.reading.is_repeat
            yield place(execution, capture.collector, None) | {
                "event": profile.event,
                "scale": profile.seconds_per_weight if profile is timed and counts else None,
                "counted": len(profile.samples) > 0,
                "bucket": list(range(number, number + len(times))),
                "time": times,
                "window": [capture.window or window or execution.round for window in inner],
            }
            number += len(times)

    def samples(self) -> dict[str, IntArray]:
        """In order of stack, so that Parquet stores a stack's text once, not in each row."""
        counts, ids = self._counts, self._table.by_function()
        kinds: dict[str, DTypeLike] = {
            "bucket": np.min_scalar_type(sum(map(len, self._firsts))),
            "leaf": np.min_scalar_type(len(self._table.frames)),
            "owner": np.min_scalar_type(len(self._owners) + len(self._threads)),
            "samples": np.min_scalar_type(self._most_samples),
            "weight": np.uint32 if self._are_small else np.float64,
        }
        columns = {name: np.zeros(len(self), kind) for name, kind in kinds.items()}
        free, bucket = counts.cumsum() - counts, 0
        for profile in self._merged():
            places, order = _places(ids[profile.stack], free)
            firsts = run_starts(profile.time)
            lengths = np.diff(firsts, append=len(profile.stack))
            columns["bucket"][places] = np.repeat(bucket + np.arange(len(firsts)), lengths)[order]
            columns["leaf"][places] = self._table.leaf[profile.stack[order]]
            columns["weight"][places] = profile.weight[order]
            if len(profile.samples):
                columns["samples"][places] = profile.samples[order]
            if len(profile.owner):
                owners = np.array([self._owners[owner] for owner in profile.owners])
                columns["owner"][places] = owners[profile.owner[order]]
            elif profile.begins_at_thread:
                threads = self._threads.searchsorted(self._roots[profile.stack[order]])
                columns["owner"][places] = len(self._owners) + 1 + threads
            bucket += len(firsts)
        return columns | {"id": np.repeat(np.arange(len(counts), dtype=np.int32), counts)}


def _stand_ins(table: StackTable) -> IntArray:
    """One stack for all that would read alike in the table, which has no lines of callers."""
    leaves = numbered((frame.module, frame.file, frame.known_line) for frame in table.frames)
    keys = table.by_function().astype(np.int64) << 32
    keys[1:] |= leaves[table.leaf[1:]]
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts.astype(np.int32)[which])


def _are_small(weight: FloatArray) -> bool:
    return bool(weight.max() < 2**32 and (weight == weight.round()).all())


def _places(ids: IntArray, free: IntArray) -> tuple[IntArray, IntArray]:
    """Where the rows go, taken in the order that is returned. `free` is each stack's next place."""
    keys = np.sort(ids.astype(np.int64) << 32 | np.arange(len(ids)))
    ids, order = keys >> 32, keys & 0xFFFFFFFF
    firsts = run_starts(ids)
    lengths = np.diff(firsts, append=len(ids))
    places = np.arange(len(ids)) + np.repeat(free[ids[firsts]] - firsts, lengths)
    free[ids[firsts]] += lengths
    return places, order
