"""Thread-seconds by state and cause."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from fleetprof.model.arrays import np
from fleetprof.model.run import Execution, Window
from fleetprof.model.wall_profiles import wall_times
from fleetprof.model.wall_time import TimeCause


class Totals(NamedTuple):
    running: float
    queued: dict[TimeCause, float]  # the largest first
    blocked: dict[TimeCause, float]
    idle: dict[TimeCause, float]  # the part of `blocked` that looks like waiting for work

    @property
    def seconds(self) -> float:
        return self.running + sum(self.queued.values()) + sum(self.blocked.values())


def totals_of(executions: Iterable[Execution], window: Window | None = None) -> Totals | None:
    """None if `waits` recorded none of them."""
    sums: dict[str, defaultdict[TimeCause, float]] = defaultdict(lambda: defaultdict(float))
    for wall in wall_times(executions, window):
        spent = np.bincount(wall.activity, wall.seconds, len(wall.activities)).tolist()
        for activity, seconds in zip(wall.activities, spent, strict=True):
            for part in (activity.state, *["idle"] * activity.is_idle) if seconds else ():
                sums[part][activity.cause] += seconds
    if not sums:
        return None
    queued, blocked, idle = (
        dict(sorted(sums[part].items(), key=lambda pair: -pair[1]))
        for part in ("queued", "blocked", "idle")
    )
    return Totals(sum(sums["running"].values()), queued, blocked, idle)
