"""Keeping the sampler's own CPU time within bounds, by sampling less often."""

_SHARE_OF_BUSY = 0.01  # of each core that the sampled processes keep busy
_LEAST_CORES, _MOST_CORES = 0.02, 0.4
_USUAL_FREQUENCY, LOWEST_FREQUENCY = 499, 19
_SAVINGS = 0.3  # seconds, for reading binaries and meeting most addresses for the first time
_CALM_SECONDS = 5  # before the rate goes up, since new events lose a part of a period


class Budget:
    def __init__(self) -> None:
        self.stretch = 1  # every period is this many times what was asked for
        self._credit = _SAVINGS
        self._calm = self._calm_cpu = self._calm_allowed = 0.0

    def spend(
        self, seconds: float, cpu: float, sampled: float, frequency: int, has_lost: bool
    ) -> None:
        """In the last `seconds`, samples of `sampled` CPU seconds took `cpu` of our own.

        Whoever asks for a `frequency` above the usual gets a budget to match.
        """
        cores = max(_LEAST_CORES, _SHARE_OF_BUSY * sampled / seconds)
        allowed = seconds * min(_MOST_CORES, cores * max(1, frequency / _USUAL_FREQUENCY))
        self._credit = min(_SAVINGS, self._credit + allowed - cpu)
        self._calm += seconds
        self._calm_cpu += cpu
        self._calm_allowed += allowed
        is_swamped = has_lost and cpu > seconds / 2
        if cpu > allowed and (self._credit < 0 or is_swamped):
            # By the average, since a moment in which slices are written is always far over.
            for _ in range(2 if is_swamped or self._calm_cpu > 2 * self._calm_allowed else 1):
                self.stretch *= 2 if frequency / self.stretch > LOWEST_FREQUENCY else 1
            self._credit = 2 * allowed  # so that one costly moment does not lower it again
        elif self._calm < _CALM_SECONDS:
            return
        elif self.stretch > 1 and 2 * self._calm_cpu < self._calm_allowed:
            self.stretch //= 2
        self._calm = self._calm_cpu = self._calm_allowed = 0.0
