"""Keeping what is costly rare. Costs are CPU time, so a busy host does not inflate them."""

import time
from collections.abc import Callable, Hashable

from fleetprof.protocol.onhost import Json

_LEAST_SWEPT = 256


class _Entry:
    __slots__ = ("cost", "least", "made", "seconds", "value")

    def __init__(self, value: object, made: float, cost: float) -> None:
        self.value, self.made, self.cost = value, made, cost
        self.seconds = self.least = 0.0  # for which it is kept, and for which its cost asks


class Cache:
    """A value is kept for `seconds`, or for as long as making it takes only `share` of a core.

    The first `free` seconds of its cost do not count.
    """

    def __init__(self, seconds: float, share: float = 0.001, free: float = 0.0) -> None:
        self._seconds, self._share, self._free = seconds, share, free
        self._entries: dict[Hashable, _Entry] = {}
        self._sweep_at = _LEAST_SWEPT

    def get(self, key: Hashable, make: Callable[..., object], *arguments: object) -> Json:
        now, old = time.monotonic(), self._entries.get(key)
        if old and now < old.made + old.seconds:
            return old.value
        if len(self._entries) > self._sweep_at:
            entries = self._entries.items()
            self._entries = {name: one for name, one in entries if now < one.made + one.seconds}
            self._sweep_at = max(_LEAST_SWEPT, 2 * len(self._entries))
        began = time.process_time()
        new = self._entries[key] = _Entry(make(*arguments), now, time.process_time() - began)
        # One costly moment, such as the first, says little about the next.
        new.least = (min(new.cost, old.cost if old else 0.0) - self._free) / self._share
        new.seconds = max(self._seconds, new.least)
        return new.value

    def expire(self, key: Hashable, seconds: float) -> None:
        """Keep a value for only `seconds`, as far as its cost allows."""
        entry = self._entries.get(key)
        if entry:
            entry.seconds = min(entry.seconds, max(seconds, entry.least))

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
