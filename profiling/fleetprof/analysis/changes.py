"""From two sides' samples to ratios, intervals and a verdict on each quantity."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean
from typing import Literal

from fleetprof.analysis.comparison import Change, FunctionChange, Interval
from fleetprof.analysis.samples import ByPlace, Place, Quantity, Samples
from fleetprof.analysis.stats import difference_interval, ratio_interval

FEWEST_ROUNDS = 3
NEGLIGIBLE = 1.02  # a smaller change is not called one, however steady the rounds are
ALIKE = 1.05  # "same" needs the whole interval within this

Way = Literal["higher", "lower", "same", "inconclusive"]


@dataclass(frozen=True, slots=True)
class Pair:
    quantity: Quantity
    base: list[float]
    run: list[float]


def pairs_of(base: Samples, run: Samples, suffix: str = "") -> list[Pair]:
    """The quantities that both sides have, over the hosts that have them on both."""
    pairs = []
    for quantity, ours in base.values.items():
        if (theirs := run.values.get(quantity)) is None:
            continue
        places = [set[Place]().union(*rounds) for rounds in (ours, theirs)]
        if base.places == run.places and places[0] & places[1]:
            places = [places[0] & places[1]] * 2
        before, after = _values(quantity, ours, places[0]), _values(quantity, theirs, places[1])
        if before and after and any(before + after):
            pairs.append(Pair(replace(quantity, name=quantity.name + suffix), before, after))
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
    change = Change(
        name=quantity.name,
        kind=quantity.kind,
        app=quantity.app,
        unit=quantity.unit,
        better=quantity.better,
        base=base,
        run=run,
        ratio=ratio,
        interval=interval,
        verdict=way,
    )
    if way in ("higher", "lower") and change.decides:
        return replace(change, verdict="faster" if way == quantity.better else "slower")
    return change


def function_changes(sides: list[tuple[Samples, Samples]]) -> list[FunctionChange]:
    """Over the profiles that both sides have. Of a sweep, the mean of its variants."""
    seconds: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for base, run in sides:
        if not base.profiles or not run.profiles:
            continue
        shared = base.profiles.keys() & run.profiles.keys() if base.places == run.places else None
        for column, side in enumerate((base, run)):
            for key, profiles in side.profiles.items():
                for profile in profiles if not shared or key in shared else ():
                    for function, own in profile.own.items():
                        seconds[function][column] += own / len(profiles) / len(sides)
    changes = [FunctionChange(function, *both) for function, both in seconds.items()]
    return sorted(changes, key=lambda change: (-abs(change.seconds_delta), change.function))


def _values(quantity: Quantity, rounds: list[ByPlace], places: Collection[Place]) -> list[float]:
    """A round that lacks a host would have a smaller sum, and is left out."""
    return [
        quantity.combine([values[place] for place in places])
        for values in rounds
        if all(place in values for place in places)
    ]


def _way(ratio: float, interval: Interval) -> Way:
    low, high = interval
    if abs(math.log(ratio)) >= math.log(NEGLIGIBLE) and (low > 1 or high < 1):
        return "higher" if low > 1 else "lower"
    return "same" if low >= 1 / ALIKE and high <= ALIKE else "inconclusive"
