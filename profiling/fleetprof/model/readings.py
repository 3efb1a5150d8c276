"""The four shapes that all measurements take. What was not measured is None, never 0.

A reader gives times in seconds on its file's own clock. Loading a run moves them to the
controller's clock, as Unix time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fleetprof.model.series import Scalar, Series

CollectorStatus = Literal["ok", "skipped", "empty", "damaged", "failed"]


@dataclass(slots=True)
class Stacks:
    """Sampled call stacks, as columns with one row for each time bucket and stack.

    No bucket straddles the edge of a window, so a row is in a window if start <= time < end.
    """

    event: str
    # Seconds of CPU for one unit of weight; None where the weight is not a time (page faults).
    seconds_per_weight: float | None
    names: Sequence[str]  # distinct folded stacks, root first: "comm;main;work"
    stack: Sequence[int]  # index into names
    time: Sequence[float]  # where the bucket begins; empty if the source has no times
    samples: Sequence[int]  # empty if the source has only weights
    weight: Sequence[float]
    modules: dict[str, str] = field(default_factory=dict)  # frame -> its binary's file name
    kernel: set[str] = field(default_factory=set)  # the frames that are the kernel's
    build_ids: dict[str, str] = field(default_factory=dict)  # binary's file name -> build id

    @property
    def sample_count(self) -> int:
        import numpy as np

        return int(np.sum(self.samples, dtype=np.int64))


@dataclass(frozen=True, slots=True)
class Event:
    time: float
    name: str
    detail: dict[str, Any] = field(default_factory=dict)
    host: str | None = None
    app: str | None = None


@dataclass(slots=True)
class Reading:
    """What one collector's raw files hold, and how far it can be trusted."""

    status: CollectorStatus = "ok"
    notes: list[str] = field(default_factory=list)  # doubts about the data, each with its remedy
    series: list[Series] = field(default_factory=list)
    stacks: Stacks | None = None
    scalars: list[Scalar] = field(default_factory=list)
    # CSV files for the app's folder, by name: a header, then rows.
    sheets: dict[str, list[Sequence[object]]] = field(default_factory=dict)
    slots_per_cycle: int | None = None  # of the CPU's pipeline, where no counter gives them

    @property
    def profiles(self) -> list[Stacks]:
        return [self.stacks] if self.stacks else []

    @property
    def has_data(self) -> bool:
        return bool(self.series or self.scalars or self.profiles)

    def move_series(self, move: Callable[[float], float]) -> "Reading":
        times: list[float] = []
        moved: list[float] = []
        for series in self.series:
            if series.times != times:  # most series of a reading share them
                times, moved = series.times, list(map(move, series.times))
            series.times = moved.copy()
            series.start = None if series.start is None else move(series.start)
        return self

    def shift_profiles(self, seconds: float) -> None:
        for profile in self.profiles:
            profile.time = [time + seconds for time in profile.time]
