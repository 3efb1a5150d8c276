"""How far a ratio may be from what two sides' rounds show. All values here are logarithms."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, median, stdev

from fleetprof.analysis.stats import difference_interval, mean_interval, t_quantile
from fleetprof.model.arrays import np

Interval = tuple[float, float]
FEWEST_PAIRS = 5  # with fewer, pairing costs more than it can gain
# What the choice between two intervals costs in risk. For normal noise 2 would do.
CHOICE = 2.5
_MOST_ROUNDS = 200  # beyond this, advice to run more is no use
# An outlier is this many deviations from the other rounds, and 25% or more. With less, leaving it
# out finds changes in plain noise; benchmarks/coverage.py measures how often.
_DEVIATIONS, _LEAST_JUMP = 6.0, math.log(1.25)


def interval(base: Sequence[float], run: Sequence[float], risk: float, paired: bool) -> Interval:
    """For the mean of `run` less that of `base`, which it misses with a chance of `risk` at most.

    Pairing cancels a drift, but where there is none it only halves the degrees of freedom. So the
    narrower interval is taken, and both are widened to pay for that choice.
    """
    if not paired or len(base) < FEWEST_PAIRS:
        return difference_interval(base, run, 1 - risk)
    gaps = [after - before for before, after in zip(base, run, strict=True)]
    level = 1 - risk / CHOICE
    both = difference_interval(base, run, level), mean_interval(gaps, level)
    return min(both, key=lambda ends: ends[1] - ends[0])


def effective_tests(gaps: Sequence[Sequence[float]]) -> float:
    """How many independent tests these quantities amount to, from each one's gap in each turn.

    A rate and its latency err together, so the second adds little risk of a false alarm. Each
    counts for the part of its spread that the closest one before it does not share.
    """
    varied = [row for row in gaps if max(row) - min(row) > 1e-9]
    if len(varied) < 2:
        return len(gaps)
    closest = np.tril(np.abs(np.corrcoef(varied)), -1).max(axis=1)
    # Among many quantities and few rounds some correlate by chance, which must not count.
    freedom = len(varied[0]) - 2
    t = t_quantile(1 - 0.025 / math.comb(len(varied), 2), freedom)
    own = np.where(closest**2 < t**2 / (t**2 + freedom), 1, np.sqrt(1 - closest**2))
    return len(gaps) - len(varied) + float(own.sum())


def apart(base: Sequence[float], run: Sequence[float], risk: float) -> Interval | None:
    """The widest interval of Mann and Whitney, if the sides are far apart in every round.

    It asks nothing of the shape of the noise, so it holds for a tail latency that is wild.
    """
    low, high = min(run) - max(base), max(run) - min(base)
    is_sure = 2 / math.comb(len(base) + len(run), len(run)) < risk
    return (low, high) if is_sure and max(low, -high) >= _LEAST_JUMP else None


def without_outliers(
    base: Sequence[float], run: Sequence[float], paired: bool
) -> Iterator[tuple[list[int], list[int]]]:
    """Each side's rounds that remain without the one outlier, and then without the two.

    A burst of load spoils two pairs: the one in which it begins, and the one in which it ends.
    """
    if paired:
        rows = [[after - before for before, after in zip(base, run, strict=True)]]
    else:
        rows = [list(base), list(run)]
    middles = list(map(median, rows))
    places = [(side, n) for side, row in enumerate(rows) for n in range(len(row))]
    places.sort(key=lambda at: -abs(rows[at[0]][at[1]] - middles[at[0]]))
    for many, fewest in ((1, 5), (2, 7)):
        if min(map(len, rows)) < fewest:
            return
        out = places[:many]
        kept = [[n for n in range(len(row)) if (s, n) not in out] for s, row in enumerate(rows)]
        rest = [[row[n] for n in own] for row, own in zip(rows, kept, strict=True)]
        jump = min(abs(rows[side][n] - fmean(rest[side])) for side, n in out)
        if jump > max(_LEAST_JUMP, _DEVIATIONS * max(map(stdev, rest))):
            yield kept[0], kept[-1]


def rounds_for(margin: float, rounds: int, wanted: float, risk: float) -> int | None:
    """How many rounds a side, as noisy as these, shrink an interval's margin to `wanted`."""

    def width(count: int) -> float:
        return t_quantile(1 - risk / 2, 2 * count - 2) / math.sqrt(count)

    count = rounds + 1
    while margin * width(count) / width(rounds) > wanted:
        count += 1 + count // 10
        if count > _MOST_ROUNDS:
            return None
    return count
