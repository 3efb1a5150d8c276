"""What a reader makes of a collector's files. What was not measured is None, never 0.

A reader gives times in seconds on its file's own clock. Loading a run moves them to the
controller's clock, as Unix time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fleetprof.model.profiles import Profile
from fleetprof.model.series import Scalar, Series

CollectorStatus = Literal["ok", "skipped", "empty", "damaged", "failed"]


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
    profiles: list[Profile] = field(default_factory=list)
    scalars: list[Scalar] = field(default_factory=list)
    # CSV files for the app's folder, by name: a header, then rows.
    sheets: dict[str, list[Sequence[object]]] = field(default_factory=dict)
    slots_per_cycle: int | None = None  # of the CPU's pipeline, where no counter gives them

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
        self.profiles = [replace(one, time=one.time + seconds) for one in self.profiles]
