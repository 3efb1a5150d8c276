"""What a collector writes, decoded as it arrives."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fleetprof.collectors.base import Collector, Recorded, Settings
from fleetprof.formats.lines import Lines
from fleetprof.model.readings import Metric, spelt

Values = dict[str, float | None]


class Sample(NamedTuple):
    """One interval of one collector. Times are the host's monotonic ones until it is `moved`."""

    start: float
    end: float
    values: Values
    levels: frozenset[str] = frozenset()  # the values that do not add up over intervals

    def moved(self, shift: float) -> "Sample":
        return Sample(self.start + shift, self.end + shift, self.values, self.levels)


class _Arrived(Lines):
    text = ""

    def __iter__(self) -> Iterator[str]:
        return filter(str.strip, self.text.splitlines())


class Stream:
    """One collector's live lines on one workload."""

    def __init__(self, collector: Collector, settings: Settings, wall: float) -> None:
        self.collector, self.settings, self._wall = collector, settings, wall
        self._origin: float | None = None
        self._last, self._lines = -math.inf, _Arrived(Path(collector.name))

    def feed(self, text: str, origin: float, since: float | None) -> Iterator[Sample]:
        """The tool began at `origin`, and was paused until `since`."""
        if origin != self._origin:  # a fresh process has taken over, as at the edge of a window
            recorded = Recorded(Path(), self.settings, origin, self._wall)
            self._origin, self._decode = origin, self.collector.decoder(recorded)
        self._lines.text = text
        for end, values, start in self._decode(self._lines):
            start = max(self._last, start or -math.inf, since or -math.inf)
            self._last = max(start, end or start)
            if end is not None and -math.inf < start < end:
                names, levels = _named(tuple(values))
                yield Sample(start, end, dict(zip(names, values.values(), strict=True)), levels)


@functools.lru_cache(256)
def _named(metrics: tuple[Metric, ...]) -> tuple[list[str], frozenset[str]]:
    names = {spelt(metric.name, metric.labelled()): metric.kind for metric in metrics}
    return list(names), frozenset(name for name, kind in names.items() if kind == "gauge")
