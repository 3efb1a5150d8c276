"""One record for each interval of one app on one host, from sources that tick apart.

Only the samples' own times count, so a slow link or a busy controller changes no record.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping

from fleetprof.collectors.base import Records
from fleetprof.live.samples import Sample, Values

_GRACE_SECONDS = 1.0
_MOST_HELD = 10_000


class _Source:
    def __init__(self, records: Records, interval: float, start: float) -> None:
        self.records, self.interval = records, interval
        self.samples: deque[Sample] = deque(maxlen=_MOST_HELD)
        self.names = dict.fromkeys(metric.name for metric in records.only)
        self.last_end = start

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        self.last_end = sample.end
        if not self.records.only:
            self.names.update(dict.fromkeys(sample.values))

    def has_stopped_by(self, time: float) -> bool:
        return time > self.last_end + self.interval + _GRACE_SECONDS

    def has_spoken_for(self, start: float, end: float) -> bool:
        return self.last_end > start if self.records.is_steady else self.last_end >= end

    def take(self, start: float, end: float) -> Values:
        inside = [one for one in self.samples if one.start < end and one.end > start]
        while self.samples and self.samples[0].end <= end:
            self.samples.popleft()
        if len(inside) == 1 and (inside[0].start, inside[0].end) == (start, end):
            return {name: inside[0].values.get(name) for name in self.names}
        covered = sum(min(end, one.end) - max(start, one.start) for one in inside)
        # The count of a small part of the interval would be mistaken for that of the whole.
        is_known = bool(inside) and (self.records.is_steady or covered >= (end - start) / 2)
        return {n: self._value(n, inside, start, end) if is_known else None for n in self.names}

    def _value(self, name: str, inside: list[Sample], start: float, end: float) -> float | None:
        if name in inside[-1].levels:
            return inside[-1].values[name]
        counts = [(one, count) for one in inside if (count := one.values.get(name)) is not None]
        if len(counts) < len(inside):
            return None
        if self.records.is_steady:
            one, count = max(counts, key=lambda pair: pair[0].end - pair[0].start)
            return round(count * (end - start) / (one.end - one.start))
        return sum(_until(end, *pair) - _until(start, *pair) for pair in counts)


def _until(time: float, sample: Sample, count: float) -> float:
    """The part of a count that fell before a time. The parts of a whole number are whole."""
    part = count * min(1, max(0, (time - sample.start) / (sample.end - sample.start)))
    return round(part) if count == int(count) else part


class Merger:
    def __init__(self, sources: Mapping[str, tuple[Records, float]], start: float) -> None:
        """Each source has its interval. The first sets those of the records, until it stops."""
        self._sources = {name: _Source(*source, start) for name, source in sources.items()}
        self._merged = self._heard = -math.inf  # up to these times
        self.app_end = math.inf

    def add(self, source: str, sample: Sample) -> None:
        if source in self._sources:
            self._sources[source].add(sample)
            self._heard = max(self._heard, sample.end)

    def ready(self, is_over: bool = False) -> Iterator[Sample]:
        """A source that falls behind the others is given up on, as null, until it speaks again."""
        heard, sources = math.inf if is_over else self._heard, self._sources.values()
        while lead := self._next_lead(heard):
            start, end = max(lead.start, self._merged), lead.end
            if not all(s.has_spoken_for(start, end) or s.has_stopped_by(heard) for s in sources):
                return
            self._merged = end
            values: Values = {}
            for source in sources:
                values |= source.take(start, end)
            yield Sample(start, end, values)

    def _next_lead(self, heard: float) -> Sample | None:
        silent: list[_Source] = []
        for source in self._sources.values():
            while source.samples and source.samples[0].end <= self._merged:
                source.samples.popleft()
            if source.samples:
                # Sources stop a moment apart, and one that the host shares outlives the app.
                last = min(source.last_end, self.app_end)
                has_missed = all(last > one.last_end + one.interval for one in silent)
                is_in_time = not silent or source.samples[0].start < self.app_end
                return source.samples[0] if has_missed and is_in_time else None
            if not source.has_stopped_by(heard):
                return None
            silent.append(source)
        return None
