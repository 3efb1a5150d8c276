"""The gate's error rates on seeded noise, with 7 rounds a side that take turns."""

import random

import pytest

from benchmarks.coverage import NOISES, gate_fails

CASES = ["log-normal, 8%", "load ramps up 50%", "load wanders, 5% a round", "a burst of load, 60%"]


def share_that_fails(rate, trials):
    rng = random.Random(1)
    return {c: sum(gate_fails(NOISES[c], rate, rng) for _ in range(trials)) / trials for c in CASES}


@pytest.mark.parametrize(("rate", "least", "most"), [(1.0, 0, 0.02), (0.8, 0.9, 1)])
def test_only_a_true_regression_fails(rate, least, most):
    shares = share_that_fails(rate, 200)
    assert all(least <= share <= most for share in shares.values()), shares
