"""The sampler's rate, on hosts that the bed cannot play."""

import pytest

from fleetprof.agent.profiler.budget import Budget


def settle(budget, cores, cost, frequency=499, seconds=60):
    """The share of a core that it takes in the second half, if each sample takes `cost`."""
    spent = []
    for _ in range(4 * seconds):
        wanted = cores * frequency / budget.stretch * cost
        spent.append(min(1, wanted))
        budget.spend(0.25, spent[-1] / 4, cores / 4 / max(1, wanted), frequency, wanted > 1)
    return sum(spent[2 * seconds :]) / (2 * seconds)


@pytest.mark.parametrize(("cores", "most"), [(2, 0.02), (16, 0.16), (128, 0.4), (512, 0.4)])
def test_it_uses_much_of_its_budget_and_no_more(cores, most):
    assert most / 2.5 < settle(Budget(), cores, 40e-6) < most * 1.1


def test_a_cheap_profile_keeps_its_rate_and_a_costly_one_gets_it_back():
    budget = Budget()
    settle(budget, 2, 15e-6)
    assert budget.stretch == 1
    settle(budget, 2, 300e-6)
    assert budget.stretch > 10
    settle(budget, 1, 15e-6)
    assert budget.stretch == 1


def test_a_slight_excess_only_halves_the_rate_though_writing_comes_in_bursts():
    budget = Budget()
    for review in range(1, 1000):  # 2% of a core is allowed, and the samples alone take that
        budget.spend(0.25, 0.005 + 0.015 * (review % 12 == 0), 0.5, 499, False)
        if budget.stretch > 1:
            break
    assert budget.stretch == 2
