"""Noticing that the recorder itself was frozen or stopped, as it is along with a whole cgroup."""

import resource
import signal
import time

from fleetprof.agent.waits.proc_file import ProcFile

_SHORTEST = 0.2  # seconds; a hypervisor may take less than that from anybody
_RECOUNT_SECONDS = 0.5


class Stops:
    """A stop is time for which we overslept, and neither ran nor queued.

    Time lost while awake may have gone to a slow file or lock, unless a SIGCONT proves otherwise.
    """

    def __init__(self) -> None:
        self._schedstat = ProcFile("/proc/self/schedstat")
        self._since = self._counted = time.monotonic()
        self._busy, self._reads = self._counts()
        self._until = 0.0  # when the last pause was to end
        self._paused = self._overslept = self._woke = 0.0
        self._is_continued = False
        signal.signal(signal.SIGCONT, self._on_continue)

    def _on_continue(self, *_: object) -> None:
        self._is_continued = True

    def has_counts(self) -> bool:
        """A kernel that keeps none shows zeroes."""
        return any(map(int, self._schedstat.peek().split()))

    def expect(self, pause: float | None) -> None:
        """We are about to sleep for so long at most; with None, until there is work."""
        now = time.monotonic()
        self._paused += (float("inf") if pause is None else pause) - max(0.0, self._until - now)
        self._until = 0.0 if pause is None else now + pause

    def wake(self) -> None:
        now = time.monotonic()
        if self._until and now - self._until > self._overslept:
            self._overslept, self._woke = now - self._until, now

    def take(self) -> tuple[float, float] | None:
        """The start and end of a stop since the last call."""
        now = time.monotonic()
        lost, end = self._overslept, self._woke
        if self._is_continued and lost < _SHORTEST:
            lost, end = now - self._since - self._paused, now
        self._overslept, self._is_continued = 0.0, False
        self._since, self._paused, self._until = now, 0.0, 0.0
        if lost < _SHORTEST and now < self._counted + _RECOUNT_SECONDS:
            return None
        busy, reads = self._busy, self._reads
        self._counted, (self._busy, self._reads) = now, self._counts()
        lost -= self._busy - busy
        # With reads, we may only have waited for a slow disk.
        return (end - lost, end) if lost >= _SHORTEST and self._reads == reads else None

    def _counts(self) -> tuple[float, int]:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        busy = sum(map(int, self._schedstat.peek().split()[:2])) / 1e9
        return busy, usage.ru_majflt + usage.ru_inblock
