"""Series as panels for the page's charts: one panel for each metric, one line for each host."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fleetprof.model.arrays import FloatArray
from fleetprof.model.readings import Series
from fleetprof.model.run import POWER_CAP, StoredRun
from fleetprof.report.page.packing import pack
from fleetprof.text import printable

Panel = dict[str, Any]

POINTS_IN_PAGE = 700_000
POINTS_IN_LINE = (60, 2000)  # at least, at most
# The timeline opens with the first few of these that the run has.
LEADING = ("cpu.busy", "app.cpu", "ipc", "power", "mem.used", "app.rss", "net.rx", "task-clock")
OPEN_PANELS = 3
OWN_METRICS = "metrics"


def timeline(run: StoredRun, origin: float) -> list[Panel]:
    metrics: dict[tuple[str | None, str, str], dict[str, list[Series]]] = defaultdict(dict)
    for execution in run.executions:
        host, rank = execution.host, execution.app_rank
        found = [(OWN_METRICS, series) for series in execution.metric_series]
        found += [(c.collector, series) for c in execution.captures for series in c.reading.series]
        for source, series in (pair for pair in found if _has_values(pair[1])):
            lines = metrics[execution.app, source, series.name]
            lines.setdefault(host if rank is None else f"{host} rank {rank}", []).append(series)
    fewest, most = POINTS_IN_LINE
    limit = min(most, max(fewest, POINTS_IN_PAGE // (sum(map(len, metrics.values())) or 1)))
    own, collected = list[Panel](), list[Panel]()
    for (app, source, _), lines in metrics.items():
        made = panel(" · ".join(filter(None, [app, source])), lines, origin, limit) | {"app": app}
        # The user's own come first, unless they are read once in a round: those have their tables.
        moves = any(len(piece.times) > 1 for pieces in lines.values() for piece in pieces)
        (own if source == OWN_METRICS and moves else collected).append(made)
    collected.sort(key=lambda each: (*LEADING, each["metric"]).index(each["metric"]))
    for each in own[:OPEN_PANELS] + collected[:OPEN_PANELS]:
        each["shown"] = True
    return own + collected


def cluster(run: StoredRun, origin: float) -> list[Panel]:
    """The cluster's own series, such as balance. Power has a section to itself."""
    return [
        panel("", {"cluster": [series]}, origin) | {"keyless": True}
        for capture in run.cluster
        if capture.collector != POWER_CAP
        for series in filter(_has_values, capture.reading.series)
    ]


@np.errstate(over="ignore")  # beyond a float32 is infinity, which is not drawn
def panel(
    source: str,
    lines: Mapping[str, Sequence[Series]],
    origin: float,
    limit: int = POINTS_IN_LINE[1],
) -> Panel:
    """A line may come in pieces: one for each round, or each task."""
    first = next(iter(lines.values()))[0]
    all_times, all_values, described = [], [], []
    for name, pieces in lines.items():
        times, values, scattered = _joined(pieces)
        thinned = len(times) > limit
        if thinned:
            times, values = keep_extremes(times, values, limit)
        all_times.append(times - origin)
        all_values.append(values)
        drawn = {"count": len(times), "scattered": scattered, "thinned": thinned}
        described.append({"name": printable(name), **drawn})
    return {
        "metric": printable(first.name),
        "unit": printable(f"{first.unit}/s" if first.kind == "delta" else first.unit),
        "source": printable(source),
        "lines": described,
        "times": pack(np.concatenate(all_times, dtype=np.float32)),
        "values": pack(np.concatenate(all_values, dtype=np.float32)),
    }


def keep_extremes(
    times: FloatArray, values: FloatArray, limit: int
) -> tuple[FloatArray, FloatArray]:
    """About `limit` points: the lowest and highest of each stretch, and its gap if it has one."""
    size = math.ceil(2 * len(values) / limit)
    stretches = np.append(values, [values[-1]] * (-len(values) % size)).reshape(-1, size)
    is_gap = np.isnan(stretches)
    lowest = np.where(is_gap, np.inf, stretches).argmin(1)
    highest = np.where(is_gap, -np.inf, stretches).argmax(1)
    gap = np.where(is_gap.any(1), is_gap.argmax(1), lowest)
    is_kept = np.zeros(len(values), bool)
    is_kept[np.stack([lowest, highest, gap]) + np.arange(0, len(values), size)] = True
    is_kept[[0, -1]] = True
    return times[is_kept], values[is_kept]


def _has_values(series: Series) -> bool:
    return bool(series.times) and any(value is not None for value in series.values)


def _joined(pieces: Sequence[Series]) -> tuple[FloatArray, FloatArray, bool]:
    """The pieces as one line with gaps between them; or, if they overlap, as scattered points."""
    drawn = sorted((_points(piece) for piece in pieces if piece.times), key=lambda p: p[0][0])
    times, values = map(np.concatenate, zip(*drawn, strict=True))
    overlap = any(later[0][0] < earlier[0][-1] for earlier, later in pairwise(drawn))
    if overlap or len(times) == len(drawn):  # a line of one point would not show
        order = times.argsort(kind="stable")
        order = order[~np.isnan(values[order])]
        return times[order], values[order], True
    if gaps := list(accumulate(len(own) for own, _ in drawn[:-1])):
        times = np.insert(times, gaps, times[np.add(gaps, -1)])
        values = np.insert(values, gaps, np.nan)
    return times, values, False


@np.errstate(all="ignore")
def _points(series: Series) -> tuple[FloatArray, FloatArray]:
    """Times and values, with NaN for a gap. Amounts become rates, since intervals may differ."""
    start = series.times[0] if series.start is None else series.start
    times, values = np.array([start, *series.times], float), np.array(series.values, float)
    if series.kind == "delta":
        values /= np.maximum(times[1:] - times[:-1], 0)
    values[~np.isfinite(values)] = np.nan
    return (times[1:], values) if series.start is None else (times, np.append(values[0], values))
