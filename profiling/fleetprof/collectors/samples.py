"""The files of the agent's own samplers: a line of JSON, with raw counters, for each sample."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from statistics import median_high
from typing import Any

from fleetprof.collectors.base import Collector, Recorded, Settings
from fleetprof.formats.lines import Lines
from fleetprof.model.readings import Reading
from fleetprof.model.series import Metric, Scalar, Series
from fleetprof.protocol.workloads import CollectorSpec

Sample = dict[str, Any]
Measured = dict[Metric, float | None]
_MOST_SERIES = 2000
# Beyond these lies damage: no clock has run that long, and no 64-bit counter gives such a value.
_LATEST, _LARGEST = 1e11, 1e30
_AHEAD = 5  # how many later samples a time is compared with
_UNUSABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


class Sampler(Collector):
    def describe(self, settings: Settings, render: Callable[..., str]) -> CollectorSpec:
        return {
            "kind": "sampler",
            "name": self.name,
            "required": False,
            "sampler": settings.get("sampler", self.name),
            "interval": settings["interval"],
        }

    def values(self, before: Sample, sample: Sample) -> Measured:
        """The metrics of the interval between two samples."""
        raise NotImplementedError

    def scalars(self, whole: Sample) -> list[Scalar]:
        return []

    def read(self, recorded: Recorded) -> Reading:
        lines = Lines(recorded.folder / f"{self.name}.jsonl")
        reading, found = Reading(), dict[Metric, Series]()
        before: Sample | None = None
        for number, sample in _in_order(self._timed(lines, reading), lines):
            time = float(sample["t"])
            try:
                # All or nothing, as the next interval covers that of a bad line too.
                values = self.values(before, sample) if before else {}
                _check(values.values())
                for metric, value in values.items():
                    if metric not in found and before and len(found) < _MOST_SERIES:
                        found[metric] = metric.series([], [], before["t"])
                    found[metric].values.append(value)
                    found[metric].times.append(time)
                before = sample
            except _UNUSABLE:
                lines.reject(number)
        reading.series = list(found.values())
        return lines.judge(reading)

    def _timed(self, lines: Lines, reading: Reading) -> Iterator[tuple[int, Sample]]:
        """Samples with their line numbers. Those of the whole run go straight to `reading`."""
        for line in lines:
            try:
                sample = json.loads(line)
                _check(sample.values())
                if "t" not in sample:
                    reading.scalars += self.scalars(sample)
                elif abs(sample["t"]) < _LATEST:
                    yield lines.number, sample
                else:
                    lines.reject()
            except _UNUSABLE:
                lines.reject()


def _in_order(samples: Iterator[tuple[int, Sample]], lines: Lines) -> Iterator[tuple[int, Sample]]:
    """The agent's clock only rises, so a time out of order is damage."""
    ahead, last = deque(islice(samples, _AHEAD)), -_LATEST
    while ahead:
        number, sample = ahead.popleft()
        ahead.extend(islice(samples, 1))
        time = sample["t"]
        # One that jumps forward must go too, or every sound one after it would seem to go back.
        coming = [one["t"] for _, one in ahead if one["t"] > last]
        if time < last or (coming and time > median_high(coming)):
            lines.reject(number)
        elif time > last:
            last = time
            yield number, sample


def _check(readings: Iterable[Any]) -> None:
    """A bad counter must fail on its own line: later ones are measured against it."""
    for one in readings:
        if isinstance(one, (dict, list)):
            _check(one.values() if isinstance(one, dict) else one)
        elif one is not None and not abs(one) < _LARGEST:
            raise ValueError(one)


def grown(before: Sample, sample: Sample, key: str) -> float | None:
    """How much a counter grew; None if a reading is missing, or the counter was reset."""
    first, last = before.get(key), sample.get(key)
    return None if first is None or last is None or last < first else float(last - first)


def ratio(part: float | None, whole: float | None, scale: float = 1) -> float | None:
    return None if part is None or not whole else scale * part / whole
