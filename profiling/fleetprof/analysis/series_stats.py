"""An execution's metrics by name, whichever collector recorded them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fleetprof.model.arrays import FloatArray
from fleetprof.model.profiles import ALWAYS
from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import Execution, Window
from fleetprof.store.totals import measured


class SeriesStats(NamedTuple):
    """A series over the time that it was measured."""

    lengths: FloatArray  # of the intervals, in seconds
    values: FloatArray

    @property
    def seconds(self) -> float:
        return float(self.lengths.sum())

    @property
    def mean(self) -> float:
        return float((self.lengths * self.values).sum()) / self.seconds

    @property
    def sum(self) -> float:
        return float(self.values.sum())

    @property
    def peak(self) -> float:
        return float(self.values.max())

    def seconds_above(self, limit: float) -> float:
        return float(self.lengths[self.values >= limit].sum())


def sound_readings(executions: Iterable[Execution]) -> Iterator[Reading]:
    return (c.reading for one in executions for c in one.captures if c.reading.status == "ok")


def stats_of(
    executions: Iterable[Execution], metric: str, stretches: Sequence[Window | None] = (None,)
) -> SeriesStats | None:
    pieces = [
        measured(_with_a_start(series), cut.span(execution.host) if cut else ALWAYS)
        for execution in executions
        for reading in sound_readings([execution])
        for series in reading.series
        if series.name == metric and series.times
        for cut in stretches
    ]
    if not pieces:
        return None
    lengths, values = map(np.concatenate, zip(*pieces, strict=True))
    return SeriesStats(lengths[lengths > 0], values[lengths > 0]) if (lengths > 0).any() else None


def _with_a_start(series: Series) -> Series:
    """A lone row stands for a second."""
    is_lone = series.start is None and len(series.times) == 1
    return replace(series, start=series.times[0] - 1) if is_lone else series
