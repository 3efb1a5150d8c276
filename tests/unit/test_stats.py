import math
import random

import pytest
from scipy import stats as scipy

from fleetprof.analysis import stats


@pytest.mark.parametrize("freedom", [1, 2, 2.37, 4, 9.5, 58, 2000])
@pytest.mark.parametrize("probability", [0.6, 0.975, 0.99975])
def test_t_quantile_agrees_with_scipy(probability, freedom):
    expected = scipy.t.ppf(probability, freedom)
    assert stats.t_quantile(probability, freedom) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("before", "after"), [(2, 2), (3, 3), (3, 12), (30, 5)])
def test_ratio_interval_is_welchs_on_logarithms(before, after):
    rng = random.Random(before * after)
    base = [rng.lognormvariate(0, 0.02) for _ in range(before)]
    run = [rng.lognormvariate(0.1, 0.1) for _ in range(after)]
    test = scipy.ttest_ind([*map(math.log, run)], [*map(math.log, base)], equal_var=False)
    expected = [math.exp(end) for end in test.confidence_interval(0.95)]
    assert stats.ratio_interval(base, run) == pytest.approx(expected, rel=1e-8)


def test_rounds_without_any_spread_give_a_point():
    assert stats.ratio_interval([2, 2, 2], [3, 3, 3]) == pytest.approx((1.5, 1.5))


def test_the_interval_holds_the_true_ratio_95_times_in_100():
    rng = random.Random(1)
    held = 0
    for _ in range(600):
        base = [rng.lognormvariate(0, 0.02) for _ in range(5)]
        run = [1.2 * rng.lognormvariate(0, 0.05) for _ in range(5)]
        low, high = stats.ratio_interval(base, run)
        held += low <= 1.2 <= high
    assert 0.925 <= held / 600 <= 0.975


def test_spread_agrees_with_scipy():
    values = [1.0, 1.1, 0.9, 1.05, 40.0]
    expected = scipy.median_abs_deviation(values, scale="normal")
    assert stats.spread(values) == pytest.approx(expected, rel=1e-4)
