"""What a harness does within a window: how long that took, how it ended, and its numbers."""

from dataclasses import dataclass, field

from fleetprof.store.entries import BlockTime, OwnNumber, WindowEnded


@dataclass
class Stopwatch:
    """The time that a run's harness has spent waiting for windows to open and close."""

    waited: float = 0.0
    resumed: float = 0.0  # when the last wait ended

    def add_wait(self, start: float, end: float) -> None:
        self.waited += max(0.0, end - max(start, self.resumed))
        self.resumed = end


@dataclass
class Block:
    """The harness's thread writes to it, and whoever ends its window reads it."""

    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    error: str | None = None
    is_cut: bool = False
    recorded: dict[str, OwnNumber] = field(default_factory=dict)
    time: BlockTime | None = None
    _start: float | None = None
    _waited_before: float = 0.0

    def start(self, asked: float, at: float) -> None:
        """`asked` is when the harness began to wait for the window."""
        self.stopwatch.add_wait(asked, at)
        self._start, self._waited_before = at, self.stopwatch.waited

    def stop(self, at: float) -> None:
        if self._start is not None and self.time is None:
            waited = self.stopwatch.waited - self._waited_before
            end = max(at, self.stopwatch.resumed)
            self.time = {"start": self._start, "end": end, "overhead": waited}

    def entry(self, id: str) -> WindowEnded:
        entry: WindowEnded = {"e": "end", "id": id}
        if self.error or self.is_cut:
            entry["error"], entry["cut"] = self.error, self.is_cut
        if self.time:
            entry["block"] = self.time
        if self.recorded:
            entry["recorded"] = self.recorded.copy()
        return entry
