"""The few statistics that are needed. SciPy, which takes 0.8 s to import, checks them in tests."""

import functools
import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean, median


def sum_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None  # `fmean` raises where the sum overflows


def mean_interval(values: Sequence[float], confidence: float = 0.95) -> tuple[float, float]:
    """Student's interval for the mean."""
    error = math.sqrt(_variance(values) / len(values))
    margin = t_quantile((1 + confidence) / 2, len(values) - 1) * error
    return fmean(values) - margin, fmean(values) + margin


def difference_interval(
    base: Sequence[float], run: Sequence[float], confidence: float = 0.95
) -> tuple[float, float]:
    """Welch's interval for the mean of `run` less that of `base`."""
    difference, margin = fmean(run) - fmean(base), 0.0
    errors = [(_variance(side) / len(side), len(side) - 1) for side in (base, run)]
    if error := sum(part for part, _ in errors):
        freedom = 1 / sum((part / error) ** 2 / count for part, count in errors)
        margin = t_quantile((1 + confidence) / 2, freedom) * math.sqrt(error)
    return difference - margin, difference + margin


def _variance(values: Sequence[float]) -> float:
    """`statistics.variance` works in fractions, which is far slower."""
    mean = fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


@functools.lru_cache(4096)
def t_quantile(probability: float, freedom: float) -> float:
    """Student's t, for a probability of one half or more."""
    log_peak = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
    peak = math.exp(log_peak) / math.sqrt(freedom * math.pi)
    # Newton's method. The tail is convex, so from the normal quantile it climbs straight there.
    t, step = NormalDist().inv_cdf(probability), math.inf
    while step > 1e-7 * t:
        density = peak * (1 + t * t / freedom) ** (-(freedom + 1) / 2)
        t += (step := (t_tail(t, freedom) - (1 - probability)) / density)
    return t


def z_threshold(risk: float, tests: int) -> float:
    """The z-score that some one of `tests` exceeds by chance with at most this risk."""
    return NormalDist().inv_cdf(1 - risk / max(tests, 1))


def spread(values: Sequence[float]) -> float:
    """An estimate of the standard deviation that a few outliers do not move."""
    middle = median(values)
    return 1.4826 * median(abs(value - middle) for value in values)


def t_tail(t: float, freedom: float) -> float:
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t)) / 2


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """Regularised, by the continued fraction of DLMF 8.17.22, summed from its tail."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction = 1.0
    for m in range(12 + int(3 * math.sqrt(max(a, b))), -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
