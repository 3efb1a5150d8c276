import random

import pytest
from scipy import stats as scipy

from fleetprof.analysis import stats


@pytest.mark.parametrize("freedom", [1, 2, 2.37, 4, 9.5, 58, 2000])
@pytest.mark.parametrize("probability", [0.5, 0.6, 0.975, 0.99975, 1 - 1e-8])
def test_t_quantile_agrees_with_scipy(probability, freedom):
    expected = scipy.t.ppf(probability, freedom)
    assert stats.t_quantile(probability, freedom) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("before", "after"), [(2, 2), (3, 3), (3, 12), (30, 5)])
def test_difference_interval_is_welchs(before, after):
    rng = random.Random(before * after)
    base = [rng.gauss(0, 0.02) for _ in range(before)]
    run = [rng.gauss(0.1, 0.1) for _ in range(after)]
    expected = scipy.ttest_ind(run, base, equal_var=False).confidence_interval(0.95)
    assert stats.difference_interval(base, run) == pytest.approx(tuple(expected), rel=1e-8)


def test_mean_interval_is_students():
    values = [0.1, 0.3, -0.2, 0.25, 0.4]
    expected = scipy.ttest_1samp(values, 0).confidence_interval(0.99)
    assert stats.mean_interval(values, 0.99) == pytest.approx(tuple(expected), rel=1e-8)


def test_rounds_without_any_spread_give_a_point():
    assert stats.difference_interval([2, 2, 2], [3, 3, 3]) == (1, 1)


def test_spread_agrees_with_scipy():
    values = [1.0, 1.1, 0.9, 1.05, 40.0]
    expected = scipy.median_abs_deviation(values, scale="normal")
    assert stats.spread(values) == pytest.approx(expected, rel=1e-4)
