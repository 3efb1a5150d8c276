"""From a host's monotonic time to the controller's clock."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fleetprof.model.readings import Reading


class HostClock:
    """Between two measurements, the difference of the clocks is taken to drift evenly."""

    def __init__(self, syncs: Iterable[Mapping[str, Any]]) -> None:
        points = sorted((sync["t"] - sync["shift"], sync["shift"]) for sync in syncs) or [
            (0.0, 0.0)
        ]
        self._times = [time for time, _ in points]
        self._shifts: list[float] = [shift for _, shift in points]

    def __call__(self, time: float) -> float:
        after = bisect_right(self._times, time)
        if after in (0, len(self._times)):
            return time + self._shifts[max(0, after - 1)]
        (start, end), (first, last) = (
            c[after - 1 : after + 1] for c in (self._times, self._shifts)
        )
        return time + first + (last - first) * (time - start) / (end - start)

    def maybe(self, time: float | None) -> float | None:
        return None if time is None else self(time)

    def move(self, reading: Reading) -> Reading:
        reading.profiles = [
            replace(one, time=one.time + np.interp(one.time, self._times, self._shifts))
            for one in reading.profiles
        ]
        return reading.move_series(self)
