"""The page's time axis: seconds since measuring began."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection, counted_windows
from fleetprof.model.window_names import repeated_name
from fleetprof.report.page.marks import has_failed, window_label

# How far the axis may reach beyond the data to show phases. `collect` may come a day later.
MARGIN = 0.08


def time_axis(run: StoredRun) -> tuple[float, dict[str, Any]]:
    """Its origin as Unix time, and what lies on it. It has no extent if nothing has a time."""
    times = list(_measured_times(run))
    if not times:
        return run.created, {"extent": None, "phases": [], "windows": []}
    first, last = min(times), max(times)
    margin = (last - first) * MARGIN or 0.5
    starts = run.phases
    origin = first if run.measuring_began is None else run.measuring_began
    before = margin if first == last or any(time < first for time, _ in starts) else 0.0
    after = margin if first == last or starts else 0.0
    phases = [
        {"name": name, "span": (start - origin, end - origin)}
        for (start, name), (end, _) in pairwise([*starts, (last + after, "")])
        if end > start
    ]
    extent = first - before - origin, last + after - origin
    return origin, {"extent": extent, "phases": phases, "windows": _windows(run, origin)}


def _windows(run: StoredRun, origin: float) -> list[dict[str, Any]]:
    selection, counted = Selection(run), counted_windows(run)
    depths: dict[str | None, int] = {None: -1}
    for window in run.windows:
        depths[window.id] = depths.get(window.parent, 0) + 1
    return [
        {
            "id": window.id,
            "label": window_label(selection, window),
            "failed": has_failed(selection, window),
            "round": window.is_round,
            "name": repeated_name(window),
            "bare": window.name,
            "parent": window.parent,
            "counted": window.id in counted,
            "depth": depths[window.id],
            "span": (window.start - origin, window.end - origin),
            "spans": {host: (a - origin, b - origin) for host, (a, b) in window.spans.items()},
        }
        for window in run.windows
    ]


def _measured_times(run: StoredRun) -> Iterator[float]:
    captures = list(run.cluster)
    for execution in run.executions:
        yield from (time for time in (execution.start, execution.end) if time is not None)
        yield from filter(None, execution.stages[2:])  # from a task's launch on
        captures += execution.captures
    for capture in captures:
        for series in capture.reading.series:
            if series.times:
                yield series.times[0] if series.start is None else series.start
                yield series.times[-1]
        if (wall := capture.reading.wall_time) is not None:
            yield from wall.span or ()
        for profile in capture.reading.profiles:
            yield from map(float, (*profile.time[:1], *profile.time[-1:]))
    for window in run.windows:
        yield from (window.start, window.end)
    yield from (e.time for e in run.events if e.name == "power.cap")
