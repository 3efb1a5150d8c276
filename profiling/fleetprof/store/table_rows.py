"""A run as the rows of its tables. A list in a row stands for one row for each of its items."""

from array import array
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetprof.model.run import Capture, Execution, StoredRun
from fleetprof.model.series import Labels, Scalar, Series
from fleetprof.store.tasks import events_of
from fleetprof.store.totals import first_start, totals
from fleetprof.store.window_index import WindowIndex

Row = dict[str, Any]


class Points:
    """The times and values of series, which take seconds to write and read as text."""

    def __init__(self) -> None:
        self._lengths, self._times, self._values = array("q"), array("d"), array("d")

    def __len__(self) -> int:
        return len(self._times)

    def lines(self, series: Iterator[Row]) -> Iterator[Row]:
        """The rows, each with a number in place of its points."""
        for line, row in enumerate(series):
            self._lengths.append(len(row["time"]))
            self._times.fromlist(row.pop("time"))
            self._values.frombytes(np.array(row.pop("value"), float).tobytes())
            yield row | {"line": line}

    def columns(self) -> dict[str, NDArray[Any]]:
        return {
            "point": np.arange(len(self._times)),
            "line": np.repeat(np.arange(len(self._lengths), dtype=np.int32), self._lengths),
            "time": np.asarray(self._times),
            "value": np.asarray(self._values),
        }


class Rows:
    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self.index = cache(partial(WindowIndex, run.windows))
        # The cluster's own metrics belong to no host.
        self._units = [*run.executions, Execution("", None, run.folder, captures=run.cluster)]

    def series(self) -> Iterator[Row]:
        for unit, capture in self.captures():
            clock, stretches = None, []
            for series in capture.reading.series:
                # Most series of a capture share their times.
                if clock != (series.start, series.times):
                    clock = (series.start, series.times)
                    stretches = list(self._stretches(unit, capture, series))
                for window, rows in stretches:
                    yield place(unit, capture.collector, window) | {
                        "metric": series.name,
                        "unit": series.unit,
                        "device": _device(series.labels),
                        "time": series.times[rows],
                        "value": series.values[rows],
                    }

    def _stretches(
        self, unit: Execution, capture: Capture, series: Series
    ) -> Iterator[tuple[str | None, slice]]:
        if not series.times:
            return
        index = self.index(unit.host)
        if capture.window or not index.edges:
            yield capture.window or unit.round, slice(None)
            return
        # A sample taken as a window closes comes just after it, but its interval lies within.
        intervals = pairwise([first_start(series), *series.times])
        yield from _runs([index.innermost((a + b) / 2) or unit.round for a, b in intervals])

    def scalars(self) -> Iterator[Row]:
        for unit in self._units:
            for collector, window, scalars in self._scalars(unit):
                if scalars:
                    yield place(unit, collector, window) | {
                        "metric": [scalar.name for scalar in scalars],
                        "value": [scalar.value for scalar in scalars],
                        "unit": [scalar.unit for scalar in scalars],
                        "device": [_device(scalar.labels) for scalar in scalars],
                    }

    def _scalars(self, unit: Execution) -> Iterator[tuple[str, str | None, list[Scalar]]]:
        app = self._run.apps.get(unit.app or "")
        if unit.app is not None and not (app and app.kind == "imported"):
            own = [Scalar("runtime", unit.seconds, "s"), Scalar("exit", unit.exit, "")]
            yield "app", unit.round, own
        if unit.metrics:
            units = {metric.name: metric.unit for metric in app.metrics} if app else {}
            read = [
                Scalar(name, value, units.get(name, "")) for name, value in unit.metrics.items()
            ]
            yield "metrics", unit.round, read
        for capture in unit.captures:
            whole = capture.window or unit.round
            yield capture.collector, whole, totals(unit, capture)
            if self._run.windows and (timed := [s for s in capture.reading.series if s.times]):
                start, end = min(map(first_start, timed)), max(one.times[-1] for one in timed)
                for window in self.index(unit.host).meeting(start, end):
                    if window.id not in (whole, unit.round):
                        yield capture.collector, window.id, totals(unit, capture, window)

    def events(self) -> Iterator[Row]:
        # Not as lists: DuckDB takes 2,048 rows at a time, however long each is.
        for event in events_of(self._run):
            yield {
                "host": event.host,
                "app": event.app,
                "window": self.index(event.host or "").innermost(event.time),
                "time": event.time,
                "name": event.name,
                "detail": event.detail,
            }
        by_id = {window.id: window for window in self._run.windows}
        for window in self._run.windows:
            labels, outer = window.labels, window
            for _ in by_id:
                if outer.parent not in by_id:
                    break
                outer = by_id[outer.parent]
                labels = outer.labels | labels
            detail = {
                "name": window.name,
                "end": window.end,
                "parent": window.parent,
                "labels": labels,
                "is_round": window.is_round,
                "variant": window.variant,
                "warmup": window.warmup,
            }
            yield {"window": window.id, "time": window.start, "name": "window", "detail": detail}

    def captures(self) -> Iterator[tuple[Execution, Capture]]:
        return ((unit, capture) for unit in self._units for capture in unit.captures)


def place(unit: Execution, collector: str, window: str | None) -> Row:
    return {
        "host": unit.host or None,
        "app": unit.app,
        "collector": collector,
        "window": window,
        "rank": unit.rank,
        "task": unit.task,
    }


def _device(labels: Labels) -> str | None:
    """Which piece of the host a value is of: a disk, a GPU, a RAPL zone, a PCP instance."""
    return next((value for label, value in labels.items() if label != "process"), None)


def _runs(keys: Any) -> Iterator[tuple[Any, slice]]:
    """Each stretch of equal keys."""
    start = 0
    for key, equal in groupby(keys):
        end = start + len(list(equal))
        yield key, slice(start, end)
        start = end
