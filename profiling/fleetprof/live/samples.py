"""What a collector writes, read line by line as it arrives."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass

from fleetprof import collectors
from fleetprof.collectors.samples import Sampler
from fleetprof.formats.counters import derive
from fleetprof.formats.lines import number
from fleetprof.formats.pcp_rapl import rapl_series
from fleetprof.formats.perf_stat import Row, layout_of
from fleetprof.model.series import Metric, spelt


@dataclass(frozen=True, slots=True)
class Sample:
    """One interval of one collector. Times are the host's monotonic ones until it is `moved`."""

    start: float
    end: float
    values: dict[str, float | None]
    levels: frozenset[str] = frozenset()  # the values that do not add up over intervals

    def moved(self, shift: float) -> "Sample":
        return Sample(self.start + shift, self.end + shift, self.values, self.levels)


class Parser:
    def __init__(self, collector: str, wall: float) -> None:
        self._name, self._wall = collector, wall
        self._sampler = collectors.named(collector)
        self._before: dict[str, float] | None = None
        self._last: float | None = None
        self._columns: list[str] = []
        self._zones = 0
        self._layout = layout_of("1.000000000;1;;cycles;1;100.00")

    def feed(self, text: str, origin: float, since: float | None) -> Iterator[Sample]:
        """perf counts its times from `origin`, and was paused until `since`."""
        lines = text.splitlines()
        if isinstance(self._sampler, Sampler):
            return self._from_sampler(self._sampler, lines)
        if self._name == "pcp":
            return self._from_pmrep(lines)
        self._last = max(self._last or 0, since or origin)
        return self._from_perf(lines, origin)

    def _from_sampler(self, sampler: Sampler, lines: list[str]) -> Iterator[Sample]:
        for sample in map(json.loads, lines):
            if "t" not in sample:
                continue
            before, self._before = self._before, sample
            if before and sample["t"] > before["t"]:
                found = sampler.values(before, sample)
                names = [spelt(one.name, one.labelled()) for one in found]
                levels = frozenset(
                    n for n, m in zip(names, found, strict=True) if m.kind == "gauge"
                )
                values = dict(zip(names, found.values(), strict=True))
                yield Sample(before["t"], sample["t"], values, levels)

    def _from_perf(self, lines: list[str], origin: float) -> Iterator[Sample]:
        assert self._layout
        intervals: dict[float, list[Row]] = {}
        for row in map(self._layout.parse, lines):
            if row and row.time is not None:
                intervals.setdefault(row.time, []).append(row)
        for time, rows in intervals.items():
            values = {
                "wall_cycle" if self._name == "tsc" else row.event: (
                    None if isinstance(row.value, str) else row.value
                )
                for row in rows
            }
            ratios = {scalar.name: scalar.value for scalar in derive(values)}
            yield from self._interval(time + origin, values | ratios, frozenset(ratios))

    def _from_pmrep(self, lines: list[str]) -> Iterator[Sample]:
        for first, *cells in filter(None, csv.reader(lines)):
            if (time := number(first)) is None:
                # pmrep 6 writes `metric-instance`, and later ones `metric[instance]`.
                parts = (
                    cell.partition("-") if "[" not in cell else (cell, "", "") for cell in cells
                )
                self._columns = [f"{name}[{one}]" if one else name for name, _, one in parts]
                continue
            values = dict(zip(self._columns, map(number, cells), strict=False))
            named = ((name.removesuffix("]").partition("["), v) for name, v in values.items())
            columns = [
                Metric(name, labels=("instance",)).of(one).series([time], [value])
                for (name, _, one), value in named
            ]
            watts = {o.name: o.values[0] for o in rapl_series(columns) if o.kind == "gauge"}
            # With a zone missing, the host's total would pass for a smaller one.
            self._zones = max(self._zones, len(watts))
            values |= watts if len(watts) == self._zones else {"power": None}
            yield from self._interval(time - self._wall, values, frozenset(values))

    def _interval(
        self, end: float, values: dict[str, float | None], levels: frozenset[str]
    ) -> Iterator[Sample]:
        start, self._last = self._last, max(end, self._last or end)
        if start is not None and end > start:
            yield Sample(start, end, values, levels)
