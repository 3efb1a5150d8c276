"""From two sides' samples to ratios, intervals and a verdict on each quantity."""

import math
from collections import defaultdict
from statistics import fmean, geometric_mean
from typing import Literal, NamedTuple

from fleetprof.analysis.compare.samples import ByHost, HostKey, Quantity, Samples
from fleetprof.analysis.stats import difference_interval, ratio_interval

FEWEST_ROUNDS = 3
NEGLIGIBLE = 1.02  # a smaller change is not called one, however steady the rounds are
ALIKE = 1.05  # "same" needs the whole interval within this

Verdict = Literal["slower", "faster", "same", "inconclusive"]
Interval = tuple[float, float]
Way = Literal["higher", "lower", "same", "inconclusive"]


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
    interval: Interval | None  # 95% confidence; None when the rounds are too few
    # "higher" and "lower" are for quantities of which nobody said which way is better.
    verdict: Verdict | Literal["higher", "lower"]
    base_rounds: int = 0  # those that were used
    run_rounds: int = 0
    over_hosts: Literal["sum", "mean", "max", "min", "worst"] | None = None  # None: only one
    host: str | None = None  # whose figures these are, where the worst host decides
    fail_above: float | None = None  # the metric's own limit
    why: str | None = None  # what leaves it inconclusive, or keeps it from deciding

    @property
    def decides(self) -> bool:
        """Counters and energy explain a verdict; they do not give one."""
        return self.kind in ("runtime", "metric") and self.better is not None

    @property
    def slowdown(self) -> float | None:
        """The ratio, turned so that above 1 is worse."""
        if self.ratio is None or self.better != "higher":
            return self.ratio
        return 1 / self.ratio if self.ratio else math.inf

    def regressed(self, limit: float) -> bool:
        """Surely slower, and by more than `limit` (0.05 is 5%) as far as can be told."""
        return self.verdict == "slower" and (self.slowdown or math.inf) > 1 + limit

    @property
    def title(self) -> str:
        return self.name if self.app is None else f"{self.app}: {self.name}"


class FunctionChange(NamedTuple):
    """A function's own CPU seconds in a mean round, summed over hosts."""

    function: str
    seconds_delta: float
    base_seconds: float
    run_seconds: float


class Pair(NamedTuple):
    quantity: Quantity
    base: list[float]
    run: list[float]


def pairs_of(base: Samples, run: Samples, suffix: str = "") -> list[Pair]:
    """The quantities that both sides have, over the hosts that have them on both."""
    pairs = []
    for quantity, ours in base.values.items():
        if (theirs := run.values.get(quantity)) is None:
            continue
        our_keys, their_keys = set[HostKey]().union(*ours), set[HostKey]().union(*theirs)
        if base.host_keys == run.host_keys and our_keys & their_keys:
            our_keys = their_keys = our_keys & their_keys
        before, after = _values(quantity, ours, our_keys), _values(quantity, theirs, their_keys)
        if before and after and any(before + after):
            pairs.append(Pair(quantity._replace(name=quantity.name + suffix), before, after))
    return pairs


def changes_of(pairs: list[Pair]) -> list[Change]:
    """The intervals that decide are widened to hold together, or many would find a false one."""
    deciding = [p.quantity.kind in ("runtime", "metric") and bool(p.quantity.better) for p in pairs]
    changes = [
        change_of(pair, 1 - 0.05 / (sum(deciding) if decides else 1))
        for pair, decides in zip(pairs, deciding, strict=True)
    ]
    order = ("runtime", "metric", "energy", "counter")
    return sorted(changes, key=lambda change: order.index(change.kind))


def change_of(pair: Pair, confidence: float = 0.95) -> Change:
    quantity = pair.quantity
    positive = min(pair.base + pair.run) > 0
    base, run = ((geometric_mean if positive else fmean)(side) for side in (pair.base, pair.run))
    ratio = run / base if base > 0 and run >= 0 else None
    interval = None
    way: Way = "inconclusive"
    if min(len(pair.base), len(pair.run)) >= FEWEST_ROUNDS:
        if positive:
            interval = ratio_interval(pair.base, pair.run, confidence)
            way = _way(run / base, interval)
        else:
            # Zero has no logarithm, but errors that go from none to many are a change.
            low, high = difference_interval(pair.base, pair.run, confidence)
            if abs(run - base) >= (NEGLIGIBLE - 1) * abs(base):
                way = "higher" if low > 0 else "lower" if high < 0 else way
            elif max(-low, high) <= (ALIKE - 1) * abs(base):
                way = "same"
    described = quantity.name, quantity.kind, quantity.app, quantity.unit, quantity.better
    change = Change(*described, base, run, ratio, interval, way)
    if way in ("higher", "lower") and change.decides:
        return change._replace(verdict="faster" if way == quantity.better else "slower")
    return change


def function_changes(sides: list[tuple[Samples, Samples]]) -> list[FunctionChange]:
    """Over the profiles that both sides have. Of a sweep, the mean of its variants."""
    seconds: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for base, run in sides:
        if not base.profiles or not run.profiles:
            continue
        same_hosts = base.host_keys == run.host_keys
        shared = base.profiles.keys() & run.profiles.keys() if same_hosts else None
        for column, side in enumerate((base, run)):
            for key, profiles in side.profiles.items():
                for profile in profiles if not shared or key in shared else ():
                    for function, own in profile.own.items():
                        seconds[function][column] += own / len(profiles) / len(sides)
    changes = [FunctionChange(name, new - old, old, new) for name, (old, new) in seconds.items()]
    return sorted(changes, key=lambda change: (-abs(change.seconds_delta), change.function))


def _values(quantity: Quantity, rounds: list[ByHost], host_keys: set[HostKey]) -> list[float]:
    """A round that lacks a host would have a smaller sum, and is left out."""
    return [
        quantity.over_hosts([values[key] for key in host_keys])
        for values in rounds
        if all(key in values for key in host_keys)
    ]


def _way(ratio: float, interval: Interval) -> Way:
    low, high = interval
    if abs(math.log(ratio)) >= math.log(NEGLIGIBLE) and (low > 1 or high < 1):
        return "higher" if low > 1 else "lower"
    return "same" if low >= 1 / ALIKE and high <= ALIKE else "inconclusive"
