"""Keeping the sampler's own CPU time within bounds, by sampling less often."""

_SHARE_OF_BUSY = 0.01  # of each core that the sampled processes keep busy
_LEAST_CORES, _MOST_CORES = 0.02, 0.4
_USUAL_FREQUENCY, LOWEST_FREQUENCY = 499, 19
_SAVINGS = 0.3  # seconds, for reading binaries and meeting most addresses for the first time
_STEP, _LARGEST_STEP = 1.25, 4


class Budget:
    def __init__(self) -> None:
        self.stretch = 1.0  # every period is this many times what was asked for
        self._credit = _SAVINGS

    def spend(
        self, seconds: float, cpu: float, sampled: float, frequency: int, has_lost: bool
    ) -> None:
        """In the last `seconds`, samples of `sampled` CPU seconds took `cpu` of our own.

        Whoever asks for a `frequency` above the usual gets a budget to match.
        """
        cores = max(_LEAST_CORES, _SHARE_OF_BUSY * sampled / seconds)
        allowed = seconds * min(_MOST_CORES, cores * max(1, frequency / _USUAL_FREQUENCY))
        self._credit = min(_SAVINGS, self._credit + allowed - cpu)
        is_swamped = has_lost and cpu > seconds / 2
        if cpu > allowed and (self._credit < 0 or is_swamped):
            most = max(1, frequency / LOWEST_FREQUENCY)
            step = _LARGEST_STEP if is_swamped else min(_LARGEST_STEP, _STEP * cpu / allowed)
            self.stretch = min(most, self.stretch * step)
            self._credit = allowed  # so that one costly moment does not lower it again
        elif self.stretch > 1 and self._credit > _SAVINGS / 4 and 2 * cpu < allowed:
            self.stretch, self._credit = max(1, self.stretch / 1.5), _SAVINGS / 8
