"""Keeping the recorder's own CPU time within bounds, by looking less often."""

import os
import time

USUAL_FREQUENCY = 50
_LEAST_CORES, _MOST_CORES, _MANY_THREADS = 0.005, 0.022, 2000
_SHORTEST_SLICE, _LONGEST_SLICE = 0.25, 4.0
_SLICES_SO_FAR = 240  # a long run's slices grow with its age
_ROWS_A_SECOND = 500
_FOR_SLICES = 0.5  # of the budget; the rest is for the looks between their ends
_MEMORY = 0.85  # of an average, at each new figure


class Budget:
    def __init__(self) -> None:
        self._cores = _LEAST_CORES
        self._look = self._slice = 0.0  # what one costs
        self._slice_seconds = _SHORTEST_SLICE
        self._charged = time.process_time()
        self._random = int.from_bytes(os.urandom(4), "little")

    def allow(self, threads: int, frequency: int) -> None:
        """Whoever asks for a `frequency` above the usual gets a budget to match."""
        crowd = min(1.0, threads / _MANY_THREADS) ** 0.5
        cores = _LEAST_CORES + (_MOST_CORES - _LEAST_CORES) * crowd
        self._cores = cores * max(1, frequency / USUAL_FREQUENCY)

    def excuse(self, seconds: float) -> None:
        """Work that is done once. A lower rate would not make it any cheaper."""
        self._charged += seconds

    def charge(self, is_slice: bool) -> None:
        """With all that has been used since the last call, waking up included."""
        now = time.process_time()
        cost, self._charged = max(0.0, now - self._charged), now
        if is_slice:
            self._slice += (cost - self._slice) * 2 * (1 - _MEMORY)
        else:
            self._look += (cost - self._look) * (1 - _MEMORY)

    def slice_seconds(self, age: float, rows: int, fullness: float) -> float:
        """`rows` are those of the last slice, and `fullness` is the share of our room in use."""
        affordable = self._slice / (_FOR_SLICES * self._cores)
        for_size = max(_SHORTEST_SLICE, age / _SLICES_SO_FAR, rows / _ROWS_A_SECOND)
        self._slice_seconds = max(affordable, min(_LONGEST_SLICE, for_size * 16**fullness))
        return self._slice_seconds

    def can_afford_cut(self, seconds: float) -> bool:
        """One more, so long after the last that was asked for."""
        return self._slice < 2 * self._cores * seconds

    def pause(self, frequency: int) -> float:
        """It varies, or a program with a period of its own would always be met at one point."""
        for_slices = min(_FOR_SLICES * self._cores, self._slice / self._slice_seconds)
        # A generator of our own, since importing `random` takes longer than a brief app runs.
        self._random = self._random * 6364136223846793005 + 1442695040888963407 & (1 << 64) - 1
        jitter = 0.5 + self._random / (1 << 64)
        return jitter * max(1 / frequency, self._look / (self._cores - for_slices))
