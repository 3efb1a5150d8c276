"""Keeping the recorder's own CPU time within bounds, by looking less often."""

import os

USUAL_FREQUENCY = 50
_LEAST_CORES, _MOST_CORES, _MANY_THREADS = 0.006, 0.02, 2000
_SAVINGS = 0.015  # CPU seconds, with which a brief app gets the whole rate
_RESERVE = 0.08  # for what is costly and rare: meeting a program, its libraries and its host
_PAYBACK_SECONDS, _MOST_STRETCH = 4.0, 2.5  # after a costly moment, such as many threads' birth
_SHORTEST_SLICE, _SHARP_SLICE, _LONGEST_SLICE = 0.25, 0.75, 4.0
_SLICES_SO_FAR = 240  # a long run's slices grow with its age
_ROWS_A_SECOND = 500
_FOR_SLICES = 0.5  # of the budget, at most; the rest is for the looks between their ends


class Budget:
    def __init__(self, now: float, cpu: float) -> None:
        self._cores, self._credit, self._reserve = _LEAST_CORES, _SAVINGS, _RESERVE
        self._look = self._slice = 0.0  # what one costs
        self._slice_seconds = _SHORTEST_SLICE
        self._charged_at, self._charged = now, cpu
        self._random = int.from_bytes(os.urandom(8), "little")

    def allow(self, threads: int, frequency: int) -> None:
        """Whoever asks for a `frequency` above the usual gets a budget to match."""
        crowd = min(1.0, threads / _MANY_THREADS) ** 0.5
        cores = _LEAST_CORES + (_MOST_CORES - _LEAST_CORES) * crowd
        self._cores = cores * max(1, frequency / USUAL_FREQUENCY)

    def excuse(self, cpu: float) -> None:
        """Work such as reading symbols, which a lower rate would not make any cheaper."""
        self._charged += cpu

    def charge(self, now: float, cpu: float, is_slice: bool) -> None:
        """`cpu` is all that we have used, so waking up counts too."""
        cost, usual = max(0.0, cpu - self._charged), self._slice if is_slice else self._look
        plain = min(cost, 3 * usual + 5e-4)  # one costly moment says little about the next
        spared = min(cost - plain, self._reserve)
        credit = self._credit + self._cores * (now - self._charged_at) - cost + spared
        self._credit = min(_SAVINGS, credit)
        self._reserve = min(_RESERVE, self._reserve - spared + credit - self._credit)
        self._charged_at, self._charged = now, cpu
        if is_slice:
            self._slice += (plain - usual) / 4
        else:
            self._look += (plain - usual) / 4

    def _stretch(self) -> float:
        """Of the pauses that the budget would just allow."""
        if self._credit > 0:
            return 1 - self._credit / _SAVINGS
        return min(_MOST_STRETCH, 1 - self._credit / (self._cores * _PAYBACK_SECONDS))

    def slice_seconds(self, age: float, rows: int, fullness: float) -> float:
        """`rows` are those of the last slice, and `fullness` is the share of our room in use."""
        affordable = self._slice / (_FOR_SLICES * self._cores)
        for_size = max(_SHORTEST_SLICE, age / _SLICES_SO_FAR, rows / _ROWS_A_SECOND) * 16**fullness
        # Debts are paid by looks first, since long slices would blur a stall's start and end.
        stretch = min(self._stretch(), max(1.0, affordable / _SHARP_SLICE))
        wanted = min(_LONGEST_SLICE, max(for_size, affordable * stretch))
        self._slice_seconds = max(wanted, affordable * min(1.0, stretch))
        return self._slice_seconds

    def can_afford_cut(self, seconds: float) -> bool:
        """One more slice, so long after the last that was asked for."""
        return self._credit > 0 or self._slice < self._cores * seconds

    def pause(self, frequency: int) -> float:
        """It varies, or a program with a period of its own would always be met at one point."""
        for_slices = min(_FOR_SLICES * self._cores, self._slice / self._slice_seconds)
        affordable = self._look / (self._cores - for_slices)
        # A generator of our own, since importing `random` takes longer than a brief app runs.
        self._random = self._random * 6364136223846793005 + 1442695040888963407 & (1 << 64) - 1
        jitter = 0.5 + self._random / (1 << 64)
        return jitter * max(1 / frequency, affordable * self._stretch())
