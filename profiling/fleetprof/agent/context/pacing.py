"""Keeping what is costly rare. Costs are CPU time, so a busy host does not inflate them."""

import time
from collections.abc import Callable, Hashable

from fleetprof.protocol.onhost import Json

_LEAST_SWEPT = 256


class Cache:
    """A value is kept for `seconds`, or for as long as making it takes only `share` of a core."""

    def __init__(self, seconds: float, share: float = 0.001) -> None:
        self._seconds, self._share, self._sweep_at = seconds, share, _LEAST_SWEPT
        self._entries: dict[Hashable, tuple[float, object]] = {}

    def get(self, key: Hashable, make: Callable[..., object], *arguments: object) -> Json:
        now, entry = time.monotonic(), self._entries.get(key)
        if entry and now < entry[0]:
            return entry[1]
        if len(self._entries) > self._sweep_at:
            self._entries = {key: one for key, one in self._entries.items() if now < one[0]}
            self._sweep_at = max(_LEAST_SWEPT, 2 * len(self._entries))
        began = time.process_time()
        value = make(*arguments)
        cost = time.process_time() - began
        self._entries[key] = now + max(self._seconds, cost / self._share), value
        return value

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)


class Allowance:
    """A share of a core, of which up to `burst` seconds can be saved up. `with` spends it."""

    def __init__(self, share: float, burst: float) -> None:
        self._share, self._burst = share, burst
        self._left, self._at, self._began = burst, time.monotonic(), 0.0

    def is_left(self) -> bool:
        now = time.monotonic()
        self._left = min(self._burst, self._left + (now - self._at) * self._share)
        self._at = now
        return self._left > 0

    def __enter__(self) -> None:
        self._began = time.process_time()

    def __exit__(self, *_: object) -> None:
        self._left -= time.process_time() - self._began
