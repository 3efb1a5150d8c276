"""Keeping the sampler's own CPU time within bounds, by sampling less often."""

_SHARE_OF_BUSY = 0.01  # of each core that the sampled processes keep busy
_LEAST_CORES, _MOST_CORES = 0.02, 0.4
_USUAL_FREQUENCY, LOWEST_FREQUENCY = 499, 19
_SAVINGS = 0.4  # seconds, for reading binaries and meeting most addresses for the first time
_STEP = 1.25


class Budget:
    def __init__(self) -> None:
        self.stretch = 1.0  # every period is this many times what was asked for
        self._credit = _SAVINGS

    def spend(self, seconds: float, cpu: float, sampled: float, frequency: int) -> None:
        """In the last `seconds`, samples of `sampled` CPU seconds took `cpu` of our own.

        Whoever asks for a `frequency` above the usual gets a budget to match.
        """
        cores = max(_LEAST_CORES, _SHARE_OF_BUSY * sampled / seconds)
        allowed = seconds * min(_MOST_CORES, cores * max(1, frequency / _USUAL_FREQUENCY))
        self._credit = min(_SAVINGS, self._credit + allowed - cpu)
        is_swamped = cpu > seconds / 2 and sampled > 8 * seconds
        if cpu > allowed and (self._credit < 0 or is_swamped):
            most = max(1, frequency / LOWEST_FREQUENCY)
            self.stretch = min(most, self.stretch * min(4, _STEP * cpu / allowed))
            self._credit = allowed  # so that one costly moment does not lower it again
        elif self.stretch > 1 and self._credit > _SAVINGS / 4 and 2 * cpu < allowed:
            self.stretch, self._credit = max(1, self.stretch / 1.5), _SAVINGS / 8
