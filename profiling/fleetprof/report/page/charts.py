"""Series as panels for the page's charts: one panel for each metric, one line for each host."""

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any, cast

import numpy as np

from fleetprof.model.run import POWER_CAP, StoredRun
from fleetprof.model.series import Series
from fleetprof.report.page.packing import pack
from fleetprof.text import printable

Panel = dict[str, Any]

POINTS_IN_PAGE = 700_000
POINTS_IN_LINE = (60, 2000)  # at least, at most
# The timeline opens with the first few of these that the run has.
LEADING = ("cpu.busy", "app.cpu", "ipc", "power", "mem.used", "app.rss", "net.rx", "task-clock")
OPEN_PANELS = 3


def timeline(run: StoredRun, origin: float) -> list[Panel]:
    metrics: dict[tuple[str | None, str, str], dict[str, list[Series]]] = defaultdict(dict)
    for unit in run.executions:
        by_rank = unit.rank is not None and unit.task is None
        line = f"{unit.host} rank {unit.rank}" if by_rank else unit.host
        for capture in unit.captures:
            for series in filter(_has_values, capture.reading.series):
                lines = metrics[unit.app, capture.collector, series.name]
                lines.setdefault(line, []).append(series)
    fewest, most = POINTS_IN_LINE
    limit = min(most, max(fewest, POINTS_IN_PAGE // (sum(map(len, metrics.values())) or 1)))
    panels = [
        panel(" · ".join(filter(None, [app, collector])), lines, origin, limit) | {"app": app}
        for (app, collector, _), lines in metrics.items()
    ]
    panels.sort(key=lambda each: (*LEADING, each["metric"]).index(each["metric"]))
    for each in panels[:OPEN_PANELS]:
        each["shown"] = True
    return panels


def cluster(run: StoredRun, origin: float) -> list[Panel]:
    """The cluster's own series, such as balance. Power has a section to itself."""
    return [
        panel("", {"cluster": [series]}, origin) | {"keyless": True}
        for capture in run.cluster
        if capture.collector != POWER_CAP
        for series in filter(_has_values, capture.reading.series)
    ]


def panel(
    source: str,
    lines: Mapping[str, Sequence[Series]],
    origin: float,
    limit: int = POINTS_IN_LINE[1],
) -> Panel:
    """A line may come in pieces: one for each round, or each task."""
    first = next(iter(lines.values()))[0]
    all_times, all_values, described = array("f"), array("f"), []
    for name, pieces in lines.items():
        times, values, scattered = _joined(pieces)
        thinned = len(times) > limit
        if thinned:
            times, values = keep_extremes(times, values, limit)
        all_times.extend([time - origin for time in times])
        all_values.extend(values)
        described.append(
            {
                "name": printable(name),
                "count": len(times),
                "scattered": scattered,
                "thinned": thinned,
            }
        )
    return {
        "metric": printable(first.name),
        "unit": printable(f"{first.unit}/s" if first.kind == "delta" else first.unit),
        "source": printable(source),
        "lines": described,
        "times": pack(all_times),
        "values": pack(all_values),
    }


def keep_extremes(
    times: list[float], values: list[float], limit: int
) -> tuple[list[float], list[float]]:
    """About `limit` points: the lowest and highest of each stretch, and its gap if it has one."""
    size = math.ceil(2 * len(values) / limit)
    stretches = np.array([*values, *values[-1:] * (-len(values) % size)]).reshape(-1, size)
    is_gap = np.isnan(stretches)
    lowest = np.where(is_gap, np.inf, stretches).argmin(1)
    highest = np.where(is_gap, -np.inf, stretches).argmax(1)
    gap = np.where(is_gap.any(1), is_gap.argmax(1), lowest)
    kept = np.stack([lowest, highest, gap]) + np.arange(0, len(values), size)
    order = sorted({0, len(values) - 1, *kept.ravel().tolist()})
    return [times[n] for n in order], [values[n] for n in order]


def _has_values(series: Series) -> bool:
    return bool(series.times) and any(value is not None for value in series.values)


def _joined(pieces: Sequence[Series]) -> tuple[list[float], list[float], bool]:
    """The pieces as one line with gaps between them; or, if they overlap, as scattered points."""
    drawn = sorted((_points(piece) for piece in pieces if piece.times), key=lambda p: p[0][0])
    if any(later[0][0] < earlier[0][-1] for earlier, later in pairwise(drawn)):
        points = [point for piece in drawn for point in zip(*piece, strict=True)]
        points = sorted((p for p in points if not math.isnan(p[1])), key=itemgetter(0))
        return [time for time, _ in points], [value for _, value in points], True
    times: list[float] = []
    values: list[float] = []
    for piece_times, piece_values in drawn:
        if times:
            times.append(times[-1])
            values.append(math.nan)
        times += piece_times
        values += piece_values
    return times, values, False


def _points(series: Series) -> tuple[list[float], list[float]]:
    """Times and values, with NaN for a gap. FloatArray become rates, since intervals may differ."""
    times, values = list(series.times), cast("list[float]", series.values)
    if None in series.values or not math.isfinite(sum(values)):
        values = [v if v is not None and math.isfinite(v) else math.nan for v in series.values]
    if series.kind == "delta":
        starts = [times[0] if series.start is None else series.start, *times]
        values = [
            value / (end - start) if end > start else math.nan
            for value, start, end in zip(values, starts, times, strict=False)
        ]
    if series.start is None:
        return times, values
    return [series.start, *times], [values[0], *values]
