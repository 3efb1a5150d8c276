"""The gate's error rates on seeded noise, with 7 rounds a side that take turns."""

import random

import pytest

from benchmarks.coverage import NOISES, gate_fails
from fleetprof.analysis.compare.intervals import effective_tests
from fleetprof.analysis.compare.pairs import Pair
from fleetprof.analysis.compare.samples import Quantity
from fleetprof.analysis.compare.verdicts import changes_of

CASES = ["log-normal, 8%", "load ramps up 50%", "load wanders, 5% a round", "a burst of load, 60%"]


def share_that_fails(rate, trials):
    rng = random.Random(1)
    return {c: sum(gate_fails(NOISES[c], rate, rng) for _ in range(trials)) / trials for c in CASES}


@pytest.mark.parametrize(("rate", "least", "most"), [(1.0, 0, 0.02), (0.8, 0.9, 1)])
def test_only_a_true_regression_fails(rate, least, most):
    shares = share_that_fails(rate, 200)
    assert all(least <= share <= most for share in shares.values()), shares


def test_a_latency_that_mirrors_the_rate_does_not_blunt_the_gate():
    base, run = [20.0, 21.1, 22.4, 16.6, 16.1, 15.4, 17.5], [17.2, 14, 16, 15, 15.6, 13.4, 14.9]
    rate = Pair(Quantity("rate", "metric", "load", "req/s", "higher"), base, run, paired=True)
    times = ([1 / value for value in side] for side in (base, run))
    latency = Pair(Quantity("latency", "metric", "load", "s", "lower"), *times, paired=True)
    [alone], [beside, _] = changes_of([[rate]]), changes_of([[rate], [latency]])
    assert beside.verdict == "slower" and beside.interval == pytest.approx(alone.interval)


@pytest.mark.parametrize(("quantities", "turns"), [(3, 7), (20, 7), (100, 5)])
def test_quantities_that_correlate_by_chance_each_count(quantities, turns):
    rng = random.Random(1)
    counts = [
        effective_tests([[rng.gauss() for _ in range(turns)] for _ in range(quantities)])
        for _ in range(20)
    ]
    assert sum(counts) / 20 > 0.95 * quantities


def test_quantities_that_never_vary_each_count():
    assert effective_tests([[0.1] * 7, [0.1] * 7, [0.0, 0.1] * 3 + [0.2]]) == 3
