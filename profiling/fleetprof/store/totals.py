"""One number for each metric of a capture, over an execution's whole life or within a window."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np

from fleetprof.formats.counters import DERIVED, derive
from fleetprof.model.arrays import FloatArray
from fleetprof.model.profiles import ALWAYS, Span
from fleetprof.model.readings import Scalar, Series
from fleetprof.model.run import Capture, Execution, Window
from fleetprof.model.selection import span_in

_LONG = 50  # rows, beyond which NumPy is faster than a loop


def totals(execution: Execution, capture: Capture, window: Window | None = None) -> list[Scalar]:
    """Deltas summed, gauges averaged over time, and counter ratios from the summed counts.

    A metric with no value in the window is None; a window that the capture has no part in gives [].
    """
    if (span := span_in(window, execution, capture)) is None:
        return []
    series = [one for one in capture.reading.series if span == ALWAYS or any(_intervals(one, span))]
    values = {one.name: total(one, span) for one in series}
    # A mean of ratios would weigh an idle interval like a busy one.
    if any(one.name in DERIVED for one in series):
        counts = {one.name: values[one.name] for one in series if one.kind == "delta"}
        for ratio in derive(counts, capture.reading.slots_per_cycle):
            values[ratio.name] = ratio.value
    summed = [Scalar(one.metric, values[one.name], one.unit, one.labels) for one in series]
    return summed + (capture.reading.scalars if span == ALWAYS else [])


def is_ratio(scalar: Scalar) -> bool:
    """Whether a sum of it over several executions would mean nothing."""
    return scalar.metric in DERIVED or scalar.unit in ("%", "W", "Hz", "insn/cycle")


def total(series: Series, span: Span = ALWAYS) -> float | None:
    """An interval that straddles an edge of the span is shared out by time."""
    if span == ALWAYS and len(series.times) > _LONG:
        lengths, values = measured(series)
        if len(lengths) and lengths.min() > 0:
            is_delta = series.kind == "delta"
            return float(values.sum() if is_delta else (values * lengths).sum() / lengths.sum())
    amount = seconds = 0.0
    instants = []
    for value, length, inside in _intervals(series, span):
        if value is None or not math.isfinite(value):
            continue
        if length <= 0:
            instants.append(value)
        else:
            amount += value * (inside / length if series.kind == "delta" else inside)
            seconds += inside
    if not seconds and not instants:
        return None
    if series.kind == "delta":
        return amount + sum(instants)
    return amount / seconds if seconds else sum(instants) / len(instants)


def measured(series: Series) -> tuple[FloatArray, FloatArray]:
    """The length and the value of each interval that has one, in a series that has rows."""
    times = np.array([first_start(series), *series.times], float)
    values = np.array(series.values, float)
    is_known = np.isfinite(values)
    return (times[1:] - times[:-1])[is_known], values[is_known]


def _intervals(series: Series, span: Span) -> Iterator[tuple[float | None, float, float]]:
    """(value, the interval's length, the part of it within the span) for those that meet it."""
    times = series.times
    start, end = span
    for row in range(bisect_right(times, start), min(len(times), bisect_left(times, end) + 1)):
        begins = times[row - 1] if row else first_start(series)
        inside = min(times[row], end) - max(begins, start)
        if inside > 0 or (begins >= times[row] and times[row] <= end):
            yield series.values[row], times[row] - begins, inside


def first_start(series: Series) -> float:
    """Where the first interval of a series that has rows begins."""
    if series.start is not None:
        return series.start
    # Samplers keep a steady pace, so the first interval is as long as the second.
    return 2 * series.times[0] - series.times[1] if len(series.times) > 1 else series.times[0]
