"""Rows gathered into series: in order, in bounded memory, and with none lost in silence."""

import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby, islice, pairwise

from fleetprof.model.readings import Note, Reading, Row, Series, Values
from fleetprof.text import count

MOST_VALUES = 10_000_000
MOST_SERIES = 20_000
TOO_LARGE = "too large"  # the topic of a note
_SLACK = 1.5  # seconds; sysstat rounds its stamps and its intervals to whole ones
_Key = tuple[str, tuple[str, ...]]
_Point = tuple[float, float | None]
_DISORDERS = {
    "spread": (
        "with the stamp of the row before, which are spread evenly up to the next possible stamp",
        "record finer stamps, or add a column `index` if the rows are of several devices.",
    ),
    "repeated": ("in rows that repeat earlier ones, which count once", None),
    "again": (
        "for times that have passed already, which are kept apart as NAME#run2 and so on",
        "give each run or device a file of its own, or add a column `run` or `index`.",
    ),
    "sorted": (
        "out of order, which are sorted by time",
        "if they are of several runs or devices, add a column `run` or `index`.",
    ),
}


def gathered(rows: Iterable[Row], name: str) -> Reading:
    """The rows of the file `name` as series and scalars."""
    reading, found, room = Reading(), dict[_Key, Series](), MOST_VALUES
    pauses: Counter[_Key] = Counter()
    excess = None
    # Rows of the same metrics are turned into columns together, which is far faster.
    for (metrics, is_whole), alike in groupby(rows, lambda row: ([*row.values], row.time is None)):
        while room >= 0 and (block := list(islice(alike, 1000))):
            block, marks = _with_pauses(block)
            times, start = [row.time for row in block if row.time is not None], block[0].start
            columns = zip(*[row.values.values() for row in block], strict=True)
            for metric, column in zip(metrics, columns, strict=True):
                key, room = (metric.name, metric.things), room - len(column)
                if is_whole:
                    reading.scalars += map(metric.scalar, column)
                    continue
                if series := found.get(key):
                    if start is not None and series.times[-1] + _SLACK < start < times[0]:
                        series.times.append(start)
                        series.values.append(None)
                        pauses[key] += 1
                elif len(found) < MOST_SERIES:
                    series = found[key] = metric.series([], [], start)
                else:
                    excess = f"{MOST_SERIES:,} series"
                    continue
                series.times += times
                series.values.extend(column)
                if marks:
                    pauses[key] += marks
        if room < 0:
            excess = f"{MOST_VALUES:,} values"
            break
    if excess:
        reading.status = "damaged"
        reading.notes += too_large(f"{name} has more than {excess}"), "The rest are not read."
    for key, marks in pauses.items():
        found[key].has_pauses = found[key].values.count(None) == marks
    tally: Counter[str] = Counter()
    for series in found.values():
        is_in_order = not any(map(operator.ge, series.times, series.times[1:]))
        reading.series += [series] if is_in_order else _put_in_order(series, tally)
    reading.notes += [
        Note(f"{name} has {count(tally[kind], 'value')} {what}", remedy, f"rows {kind}")
        for kind, (what, remedy) in _DISORDERS.items()
        if tally[kind]
    ]
    return reading


def too_large(problem: str) -> Note:
    return Note(problem, "split it, or record less.", TOO_LARGE)


def _with_pauses(block: list[Row]) -> tuple[list[Row], int]:
    """A value covers the time since the row before, so a pause must end in a row of its own."""
    rows = block[:1]
    for before, row in pairwise(block):
        if row.start and before.time and row.time and before.time + _SLACK < row.start < row.time:
            rows.append(Row(row.start, dict.fromkeys(row.values)))
        rows.append(row)
    return rows, len(rows) - len(block)


def _put_in_order(series: Series, tally: Counter[str]) -> list[Series]:
    """One series for each run, or for each value that an instant has."""
    points: list[_Point] = list(zip(series.times, series.values, strict=True))
    if not any(map(operator.lt, series.times, series.times[1:])) and points[0][0] > points[-1][0]:
        points.reverse()
    stretches = _stretches(_spread(points, tally))
    in_order = sorted(stretches, key=lambda stretch: stretch[0][0])
    overlap = any(one[-1][0] > other[0][0] for one, other in pairwise(in_order))
    # A run begins where the one before it began; shuffled rows and a stepped clock do not.
    are_runs = overlap and all(
        len(one) > 1 and len(other) > 1 and abs(other[0][0] - one[0][0]) < one[1][0] - one[0][0]
        for one, other in pairwise(stretches)
    )
    runs: list[dict[float, float | None]] = []
    if are_runs:
        runs += map(dict, dict.fromkeys(map(tuple, stretches)))
        tally["repeated"] += len(points) - sum(map(len, runs))
    else:
        seen: dict[float, dict[float | None, None]] = {}
        for stretch in stretches:
            for time, value in stretch:
                seen.setdefault(time, {})[value] = None
        kept = sum(map(len, seen.values()))
        tally["repeated"] += len(points) - kept
        tally["sorted"] += len(stretches) - 1 if overlap and kept == len(points) else 0
        for time in sorted(seen):
            values: Values = [value for value in seen[time] if value is not None]
            runs += [{} for _ in range(max(1, len(values)) - len(runs))]
            for run, value in zip(runs, values or [None], strict=False):
                run[time] = value
    tally["again"] += sum(map(len, runs[1:]))
    return [
        replace(
            series,
            metric=f"{series.metric}#run{n}" if n > 1 else series.metric,
            times=list(run),
            values=list(run.values()),
            start=series.start if next(iter(run)) == series.times[0] else None,
        )
        for n, run in enumerate(runs, 1)
    ]


def _spread(points: list[_Point], tally: Counter[str]) -> list[_Point]:
    """Stamps in whole seconds, or minutes, hide a faster pace."""
    if any(time % 1 for time, _ in points):
        return points
    tick = 1 if points[0][0] == points[-1][0] or any(time % 60 for time, _ in points) else 60
    spread = []
    for time, group in groupby(points, lambda point: point[0]):
        values = [value for _, value in group]
        tally["spread"] += len(values) - 1
        spread += [(time + tick * n / len(values), value) for n, value in enumerate(values)]
    return spread


def _stretches(points: list[_Point]) -> list[list[_Point]]:
    """The parts in which time rises."""
    starts = [at for at, (one, other) in enumerate(pairwise(points), 1) if other[0] <= one[0]]
    return [points[start:end] for start, end in pairwise([0, *starts, len(points)])]


def by_host(whole: Reading) -> dict[str, Reading]:
    """A reading for each value of the label `host`; that of series without one is ""."""
    hosts: dict[str, list[Series]] = {}
    for one in whole.series:
        one.labels = labels = dict(one.labels)
        hosts.setdefault(labels.pop("host", ""), []).append(one)
    return {
        host: Reading(whole.status, [*whole.notes], hosts.get(host, [])) for host in hosts or [""]
    }
