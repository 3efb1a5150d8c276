"""A unit's metrics by name, whichever collector recorded them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fleetprof.shapes import Reading, Series
from fleetprof.store.model import Unit


@dataclass(frozen=True, slots=True)
class Level:
    """A series over the time that it was measured."""

    intervals: list[tuple[float, float]]  # seconds, and the value over them

    @property
    def seconds(self) -> float:
        return sum(length for length, _ in self.intervals)

    @property
    def mean(self) -> float:
        return sum(length * value for length, value in self.intervals) / self.seconds

    @property
    def sum(self) -> float:
        return sum(value for _, value in self.intervals)

    @property
    def peak(self) -> float:
        return max(value for _, value in self.intervals)

    def seconds_above(self, limit: float) -> float:
        return sum(length for length, value in self.intervals if value >= limit)


def sound_readings(units: Iterable[Unit]) -> Iterator[Reading]:
    return (c.reading for unit in units for c in unit.captures if c.reading.status == "ok")


def level_of(units: Iterable[Unit], metric: str) -> Level | None:
    intervals = [
        interval
        for reading in sound_readings(units)
        for series in reading.series
        if series.metric == metric
        for interval in _intervals(series)
    ]
    return Level(intervals) if intervals else None


def _intervals(series: Series) -> Iterator[tuple[float, float]]:
    times = series.times
    before = series.start
    if before is None and times:
        before = 2 * times[0] - times[1] if len(times) > 1 else times[0] - 1
    for time, value in zip(times, series.values, strict=True):
        if before is not None and value is not None and math.isfinite(value) and time > before:
            yield time - before, value
        before = time
