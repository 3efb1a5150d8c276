"""Steps in a row of runs: those that are there, and none that are not."""

import random

import pytest

from benchmarks.history import NOISES, steps
from fleetprof.analysis.history import tracks_of
from fleetprof.analysis.steps import apart_at_end, levels


def noisy(means, seed=1, noise=0.02):
    rng = random.Random(seed)
    return [mean * rng.lognormvariate(0, noise) for mean in means]


def starts(values):
    return [level.start for level in levels(values)[1:]]


def figure(value, **given):
    usual = {"app": "load", "name": "p99", "variant": None, "host": None, "unit": "ms"}
    return usual | {"better": "lower", "value": value, "rounds": 3, "padding": None} | given


def test_a_step_of_a_tenth_is_found_and_noise_has_none():
    stepped = [starts(noisy([100] * 30 + [110] * 20, seed)) for seed in range(100)]
    assert sum(len(found) == 1 and abs(found[0] - 30) <= 1 for found in stepped) >= 95
    assert sum(bool(starts(noisy([100] * 50, seed))) for seed in range(100)) <= 2


def test_a_regression_and_its_fix_are_two_steps():
    found = levels(noisy([100] * 20 + [130] * 5 + [100] * 20))
    assert [level.start for level in found] == [0, 20, 25]
    assert [level.value for level in found] == pytest.approx([100, 130, 100], rel=0.02)


@pytest.mark.parametrize(
    "values",
    [
        [7.0],
        [7.0, 14.0, 14.0],
        [5.0] * 30,
        [0.0] * 30,
        [100.0] * 15 + [101.0] * 15,
        noisy([100] * 20 + [300] + [100] * 20),
        noisy([100] * 20 + [300] * 2 + [100] * 20),
        noisy([100] * 20 + [300]),
        [100 + n / 2 for n in range(50)],
    ],
    ids=["one", "few", "flat", "zero", "tiny", "odd", "odd pair", "odd last", "drift"],
)
def test_no_step(values):
    assert starts(values) == []


@pytest.mark.parametrize(("before", "after"), [(0, 12), (-4, 3), (1e-300, 2e-300), (1e300, 0)])
def test_any_sign_and_size(before, after):
    found = levels([before] * 8 + [after] * 8)
    assert [level.start for level in found] == [0, 8]
    assert [level.value for level in found] == pytest.approx([before, after], rel=1e-9, abs=0)


def test_a_last_run_that_stands_apart_is_told_from_noise_and_from_a_step():
    assert [apart_at_end(noisy([100] * 20 + [130] * last)) for last in range(4)] == [0, 1, 2, 0]
    assert starts(noisy([100] * 20 + [130] * 3)) == [20]
    assert not any(apart_at_end(noisy([100] * 20, seed)) for seed in range(30))


def test_one_host_steps_while_another_is_the_worst():
    worst, other = noisy([50] * 20), noisy([10] * 10 + [20] * 10, seed=2)
    runs = [[figure(a, host="a"), figure(b, host="b")] for a, b in zip(worst, other, strict=True)]
    (track,) = tracks_of(runs)
    assert [(s.first, s.hosts, track.verdict(s)) for s in track.steps] == [(10, ("b",), "slower")]
    assert [track.values[place] for place in range(20)] == worst


def test_another_unit_is_no_step_and_another_meaning_is_another_quantity():
    seconds, milliseconds = [[figure(0.25, unit="s")]] * 6, [[figure(250.0)]] * 6
    rates = [[figure(9.0, unit="req/s", better="higher")]] * 6
    now, earlier = tracks_of([*rates, *seconds, *milliseconds])
    assert (now.unit, set(now.values.values()), now.steps) == ("ms", {250.0}, [])
    assert (earlier.unit, len(earlier.values)) == ("req/s", 6)


def test_a_step_lies_between_the_runs_that_have_the_quantity():
    (track,) = tracks_of([[figure(1.0)]] * 5 + [[]] * 2 + [[figure(2.0)]] * 5)
    assert [(step.last, step.first, step.ratio) for step in track.steps] == [(4, 7, 2.0)]


def test_the_benchmark_finds_its_step_in_the_one_quantity():
    assert steps(NOISES["normal, 1%"], random.Random(1), at=20) == [[20], [], []]
