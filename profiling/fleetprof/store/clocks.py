"""From a host's monotonic time to the controller's clock."""

from array import array
from bisect import bisect_right

import numpy as np

from fleetprof.formats.stack_book import amounts
from fleetprof.model.readings import Reading
from fleetprof.store.log import Entry


class HostClock:
    """Between two measurements, the difference of the clocks is taken to drift evenly."""

    def __init__(self, syncs: list[Entry]) -> None:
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
        if (stacks := reading.stacks) and len(times := amounts(stacks.time)):
            moved = times + np.interp(times, self._times, self._shifts)
            stacks.time = array("d", moved.tobytes())
        return reading.move_series(self)
