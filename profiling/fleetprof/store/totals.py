"""One number for each metric of a capture, over an execution's whole life or within a window."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np

from fleetprof.formats.counters import DERIVED, derive
from fleetprof.model.arrays import FloatArray
from fleetprof.model.profile_choice import span_in
from fleetprof.model.profiles import ALWAYS, Span
from fleetprof.model.readings import Quality, Reading, Scalar, Series, worst
from fleetprof.model.run import Capture, Execution, Window

Interval = tuple[float | None, float, float]  # its value, its length, and how much is in a span
_LONG = 50  # rows, beyond which NumPy is faster than a loop
_INSTANT = 1e-5  # seconds; times are stored to a microsecond, so less than this is rounding


def totals(execution: Execution, capture: Capture, window: Window | None = None) -> list[Scalar]:
    """Deltas summed, gauges averaged over time, and counter ratios from the summed counts.

    A metric with no value in the window is None; a window that the capture has no part in gives [].
    """
    if (span := span_in(window, execution, capture)) is None:
        return []
    reading, found = capture.reading, []
    is_cut_short = reading.status == "damaged" or execution.status == "lost"
    is_cut_short |= reading.lacks_processes
    if reading.gave_way:
        is_cut_short |= any(one.times and span[1] > one.times[-1] for one in reading.series)
    if execution.restarts:
        own = capture.window and window and window.span(execution.host)
        is_cut_short |= execution.restarted_in(own or span)
    at_best: Quality = "partial" if is_cut_short else "exact"
    if window and span != ALWAYS and execution.host in window.unseen_by and not is_cut_short:
        at_best = "estimated"
    for series in reading.series:
        if span == ALWAYS:
            value, rows = total(series), [*_gaps(series)]
        elif rows := [*_intervals(series, span)]:
            value = _total(series, rows)
        else:
            continue
        quality = _quality(reading, series, rows, at_best)
        found.append(Scalar(series.metric, value, series.unit, series.labels, quality))
    if any(one.metric in DERIVED for one in found):
        found = _with_ratios(found, reading)
    for one in reading.scalars if span == ALWAYS else ():
        scaled: Quality = "estimated" if one.name in reading.estimated else "exact"
        quality = worst([one.quality, at_best, scaled])
        found.append(Scalar(one.metric, one.value, one.unit, one.labels, quality))
    return found


def _quality(reading: Reading, series: Series, rows: list[Interval], at_best: Quality) -> Quality:
    """Of an amount or a rate. A level is only ever known at instants, and has no holes."""
    is_amount, quality = series.kind == "delta", at_best
    is_silence = reading.silent_when_idle or series.has_pauses
    if is_amount or series.unit == "W" or series.unit.endswith("/s"):
        for value, length, inside in rows:
            if value is None and inside > _INSTANT and not is_silence:
                return "partial"
            if value and _INSTANT < inside < length - _INSTANT and quality == "exact":
                quality = "estimated"
    is_scaled = reading.estimated and series.name in reading.estimated
    return "estimated" if is_scaled and quality == "exact" else quality


def _with_ratios(found: list[Scalar], reading: Reading) -> list[Scalar]:
    """A mean of ratios would weigh an idle interval like a busy one."""
    amounts = {one.name for one in reading.series if one.kind == "delta"}
    counts = [one for one in found if one.name in amounts]
    derived = derive({one.name: one.value for one in counts}, reading.slots_per_cycle)
    ratios = {one.name: one.value for one in derived}
    quality = worst(one.quality for one in counts if one.value is not None)
    return [
        Scalar(one.metric, ratios[one.name], one.unit, one.labels, quality)
        if one.name in ratios
        else one
        for one in found
    ]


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
    return _total(series, [*_intervals(series, span)])


def _total(series: Series, rows: list[Interval]) -> float | None:
    amount = seconds = 0.0
    instants = []
    for value, length, inside in rows:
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


def measured(series: Series, span: Span = ALWAYS) -> tuple[FloatArray, FloatArray]:
    """The length in the span and the value of each interval that has one. The series has rows."""
    first, last = bisect_right(series.times, span[0]), bisect_left(series.times, span[1]) + 1
    start = series.times[first - 1] if first else first_start(series)
    times = np.array([start, *series.times[first:last]], float).clip(*span)
    values = np.array(series.values[first:last], float)
    is_known = np.isfinite(values)
    return (times[1:] - times[:-1])[is_known], values[is_known]


def _gaps(series: Series) -> Iterator[Interval]:
    if None in series.values:
        yield from (row for row in _intervals(series, ALWAYS) if row[0] is None)


def _intervals(series: Series, span: Span) -> Iterator[Interval]:
    """Those that meet the span."""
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
