"""One record for each interval of one app on one host, from sources that tick apart."""

from collections import deque
from collections.abc import Iterator, Mapping

from fleetprof.collectors.resctrl import METRICS
from fleetprof.live.samples import Sample

# The first that an app has sets the intervals.
SOURCES = ("perf-stat", "tsc", "resctrl")
_GRACE_SECONDS = 1.0
_MOST_HELD = 1000


class _Follower:
    def __init__(self, interval: float) -> None:
        self.interval = interval
        self.samples: deque[Sample] = deque(maxlen=_MOST_HELD)
        self.names: list[str] = []
        self.last_end = float("-inf")
        self.has_stopped = False

    def has_spoken_for(self, lead: Sample) -> bool:
        return self.has_stopped or self.last_end + self.interval / 2 > lead.end

    def take(self, lead: Sample) -> dict[str, float | None]:
        """Those of its samples whose middles lie in the interval."""
        inside = []
        while (
            self.samples
            and (middle := (self.samples[0].start + self.samples[0].end) / 2) <= lead.end
        ):
            sample = self.samples.popleft()
            inside += [sample] if middle > lead.start else []
        merged: dict[str, float | None] = {}
        for name in self.names:
            values = [sample.values.get(name) for sample in inside]
            if not values or None in values:
                merged[name] = None
            else:
                merged[name] = (
                    values[-1] if name in inside[-1].levels else sum(filter(None, values))
                )
        return merged


class Merger:
    def __init__(self, intervals: Mapping[str, float]) -> None:
        """`intervals` has each source's own, the leading source first."""
        self._lead, *others = intervals
        self._followers = {name: _Follower(intervals[name]) for name in others}
        for name, follower in self._followers.items():
            follower.names = ["wall_cycle"] if name == "tsc" else list(METRICS)
        self._waiting: deque[Sample] = deque()

    def add(self, source: str, sample: Sample) -> None:
        if source == self._lead:
            self._waiting.append(sample)
        elif follower := self._followers.get(source):
            follower.samples.append(sample)
            follower.last_end, follower.has_stopped = sample.end, False

    def ready(self, now: float) -> Iterator[Sample]:
        """A source that is late is given up on, as null, until it speaks again."""
        while self._waiting:
            lead = self._waiting[0]
            for follower in self._followers.values():
                if not follower.has_spoken_for(lead):
                    if now < lead.end + follower.interval / 2 + _GRACE_SECONDS:
                        return
                    follower.has_stopped = True
            self._waiting.popleft()
            is_split = self._lead == "resctrl"
            values = {k: v for k, v in lead.values.items() if not is_split or k in METRICS}
            for follower in self._followers.values():
                values |= follower.take(lead)
            yield Sample(lead.start, lead.end, values)
