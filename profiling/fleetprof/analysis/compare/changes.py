"""How one quantity, or one function's CPU time, differs between two sides."""

import math
from collections import defaultdict
from typing import Literal, NamedTuple

from fleetprof.analysis.compare.intervals import Interval as Interval
from fleetprof.analysis.compare.samples import Samples

FEWEST_ROUNDS = 3

Verdict = Literal["slower", "faster", "same", "inconclusive"]


class Change(NamedTuple):
    """One quantity on both sides. The ratio is run / base, whichever way is better."""

    name: str
    kind: Literal["runtime", "metric", "counter", "energy"]
    app: str | None
    unit: str
    better: Literal["higher", "lower"] | None
    base: float  # the mean over rounds: geometric, unless a round had zero or less
    run: float
    ratio: float | None
    interval: Interval | None  # 95% confidence or more; None when the rounds are too few
    # "higher" and "lower" are for quantities that do not decide.
    verdict: Verdict | Literal["higher", "lower"]
    decides: bool = False
    base_rounds: int = 0  # those that were used
    run_rounds: int = 0
    base_range: Interval = (0.0, 0.0)  # the lowest and the highest of them
    run_range: Interval = (0.0, 0.0)
    outliers: int = 0  # rounds, or pairs of them, that were left out
    over_hosts: Literal["sum", "mean", "max", "min", "worst"] | None = None  # None: only one
    host: str | None = None  # whose figures these are, where the worst host decides
    fail_above: float | None = None  # the metric's own limit
    why: str | None = None  # what leaves it inconclusive, or keeps it from deciding
    rounds_needed: int | None = None  # on a side, to settle what noise leaves inconclusive
    window: str | None = None  # the name of the harness's window that it is of

    @property
    def slowdown(self) -> float | None:
        """The ratio, turned so that above 1 is worse."""
        if self.ratio is None or self.better != "higher":
            return self.ratio
        return 1 / self.ratio if self.ratio else math.inf

    @property
    def slowdown_interval(self) -> Interval | None:
        if self.interval is None or self.better != "higher":
            return self.interval
        return 1 / self.interval[1], 1 / self.interval[0]

    @property
    def loss(self) -> float:
        """How much worse it is, as a share of the base. From zero, any step is infinite."""
        if self.slowdown is not None:
            return self.slowdown - 1
        step = self.base - self.run if self.better == "higher" else self.run - self.base
        return step / abs(self.base) if self.base else step and math.copysign(math.inf, step)

    @property
    def has_rounds_enough(self) -> bool:
        return min(self.base_rounds, self.run_rounds) >= FEWEST_ROUNDS

    def regressed(self, limit: float) -> bool:
        """Surely slower, and by more than `limit` (0.05 is 5%) as far as can be told."""
        if self.verdict == "same" and limit and (ends := self.slowdown_interval):
            return ends[0] > 1 and self.loss > limit  # a limit below what is called negligible
        return self.verdict == "slower" and self.loss > limit

    @property
    def title(self) -> str:
        return self.name if self.app is None else f"{self.app}: {self.name}"


class FunctionChange(NamedTuple):
    """A function's own CPU seconds in a mean round or iteration, summed over hosts."""

    function: str
    seconds_delta: float
    base_seconds: float
    run_seconds: float


def function_changes(sides: list[tuple[Samples, Samples]]) -> list[FunctionChange]:
    """Over the profiles that both sides have. Of a sweep, the mean of its variants."""
    seconds: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    sides = [(base, run) for base, run in sides if base.profiles and run.profiles]
    for base, run in sides:
        shared = base.profiles.keys() & run.profiles.keys()
        moved = {app for app in (*base.places, *run.places) if not base.is_placed_as(run, app)}
        unseen = {app for one in (base, run) for app, _ in one.restarted - one.profiles.keys()}
        for column, side in enumerate((base, run)):
            for key, profiles in side.profiles.items():
                is_own = (not shared or key[0] in moved) and key[0] not in unseen
                for profile in profiles if key in shared or is_own else ():
                    for function, own in profile.own.items():
                        seconds[function][column] += own / len(profiles) / len(sides)
    changes = [FunctionChange(name, new - old, old, new) for name, (old, new) in seconds.items()]
    return sorted(changes, key=lambda change: (-abs(change.seconds_delta), change.function))
