"""The four shapes that all measurements take. What was not measured is None, never 0.

A reader gives times in seconds on its file's own clock. Loading a run moves them to the
controller's clock, as Unix time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

CollectorStatus = Literal["ok", "skipped", "empty", "damaged", "failed"]


@dataclass(slots=True)
class Series:
    """One metric over time. Each value covers the interval that ends at its time."""

    metric: str
    unit: str
    # A delta is an amount, and adds up over intervals; a gauge is a level or a rate, and averages.
    kind: Literal["delta", "gauge"]
    times: list[float] = field(default_factory=list)
    values: list[float | None] = field(default_factory=list)
    start: float | None = None  # where the first interval begins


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
class Scalar:
    metric: str
    value: float | None
    unit: str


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
