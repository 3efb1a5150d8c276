import json

import pytest

from fleetprof.analysis.compare import compare_runs, compare_variants, overhead
from fleetprof.analysis.cost import cost
from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import AppMetric, Capture, Window
from tests.synthetic import START, profile_from, synthetic_pool, synthetic_run, unit_of

SLOWER = {"*": {"compute_flux": 1.5}}


def runs(rounds=5, slow=None, **options):
    options = {"hosts": 3, "rounds": rounds, "seconds": 1.0, "noise": 0.01} | options
    base = synthetic_run(run_id="old", **options)
    return base, synthetic_run(run_id="new", seed=1, slow=slow, **options)


def change(comparison, name):
    (found,) = [change for change in comparison.changes if change.name == name]
    return found


def test_a_slowdown_has_its_ratio_interval_and_function():
    result = compare_runs(*runs(slow=SLOWER))
    assert (result.verdict, result.decided_by) == ("slower", "solver: runtime")
    assert 1.1 < result.interval[0] < 1.2 < result.interval[1] < 1.3
    assert result.functions[0].function == "compute_flux"
    assert result.functions[0].seconds_delta == pytest.approx(3 * 0.2, rel=0.1)
    assert change(result, "task-clock").verdict == "higher"
    assert json.loads(json.dumps(result.as_json(), allow_nan=False))["verdict"] == "slower"


def test_the_other_way_round_it_is_faster():
    result = compare_runs(*reversed(runs(slow=SLOWER)))
    assert result.verdict == "faster" and result.ratio == pytest.approx(1 / 1.2, rel=0.03)


def test_equal_steady_runs_are_the_same_and_noisy_ones_inconclusive():
    assert compare_runs(*runs()).verdict == "same"
    assert compare_runs(*runs(noise=0.2)).verdict == "inconclusive"


@pytest.mark.parametrize("rounds", [0, 1, 2])
def test_too_few_rounds_are_inconclusive_however_large_the_change(rounds):
    result = compare_runs(*runs(rounds, {"*": {"*": 3}}))
    assert (result.verdict, result.interval) == ("inconclusive", None)
    assert result.ratio == pytest.approx(3, rel=0.05) and "--repeat" in result.text


def test_warm_ups_are_left_out():
    base, run = runs(warmups=1)
    run.executions[0].end += 60
    result = compare_runs(base, run)
    assert result.verdict == "same" and len(result.run.rounds) == 5


def test_a_falling_throughput_is_slower_although_the_time_is_fixed():
    base, run = runs(slow={"*": {"*": 1.25}}, bounded=True)
    for one in (base, run):
        one.apps["solver"].metrics.append(AppMetric("throughput", "higher"))
    result = compare_runs(base, run)
    assert (result.verdict, result.decided_by) == ("slower", "solver: throughput")
    assert result.interval[0] < 1.25 < result.interval[1]
    assert change(result, "throughput").ratio == pytest.approx(0.8, rel=0.03)
    assert change(result, "runtime").verdict == "same"


def test_a_metric_that_rises_from_zero_is_a_regression():
    base, run = runs()
    for one, errors in ((base, 0.0), (run, 12.0)):
        one.apps["solver"].metrics.append(AppMetric("errors", "lower"))
        for unit in one.executions:
            unit.metrics["errors"] = errors
    result = compare_runs(base, run)
    assert (result.verdict, result.as_json()["ratio"]) == ("slower", None)
    assert change(result, "errors").regressed(0.05)


def test_energy_is_cut_to_each_round_and_summed_over_hosts():
    base, run = runs(slow=SLOWER)
    for one in (base, run):
        for host in one.hosts:
            times = [START + n / 10 for n in range(1, 100)]
            joules = Series("energy", "J", "delta", times, [10.0] * len(times), START)
            unit_of(one, host, None).captures.append(Capture("rapl", Reading(series=[joules])))
    energy = change(compare_runs(base, run), "energy")
    assert energy.base == pytest.approx(300, rel=0.03)
    assert (energy.verdict, energy.ratio) == ("higher", pytest.approx(1.2, rel=0.03))


def test_waiting_is_not_blamed_for_a_slow_rank():
    result = compare_runs(*runs(slow={1: {"compute_flux": 2}}, ranks=1, wait="mpi"))
    assert result.functions[0].function == "compute_flux"
    assert change(result, "CPU time spent waiting").verdict == "higher"


def test_a_crash_does_not_pass_for_a_speed_up():
    base, run = runs()
    run.status = "failed"
    for unit in run.executions[:3]:
        unit.status, unit.end = "failed", unit.start + 0.01
    result = compare_runs(base, run)
    assert (result.verdict, result.outcome) == ("inconclusive", "failed")
    assert change(result, "runtime").verdict == "same" and len(result.run.rounds) == 4
    assert "Left out 1 round of new" in result.notes[0]


def test_a_lost_host_is_left_out_of_both_sides():
    base, run = runs()
    run.status, run.hosts["node3"].status = "partial", "lost"
    run.executions = [u for u in run.executions if u.host != "node3" or u.round == "round-1"]
    result = compare_runs(base, run)
    assert result.verdict == change(result, "task-clock").verdict == "same"
    assert abs(result.functions[0].seconds_delta) < 0.05
    assert "node3" in result.notes[0]


@pytest.mark.parametrize("rounds", [1, 5])
def test_a_damaged_profile_does_not_shrink_the_functions(rounds):
    base, run = runs()
    for unit in [unit for unit in run.executions if unit.host == "node1" and unit.app][:rounds]:
        reading = unit.captures[0].reading
        reading.status, reading.profiles[0].weight[:] = "damaged", 1.0
    result = compare_runs(base, run)
    assert abs(result.functions[0].seconds_delta) < 0.05
    assert change(result, "sampled CPU time").ratio == pytest.approx(1, abs=0.02)
    assert "damaged" in result.notes[0]


def test_runs_with_nothing_in_common_are_inconclusive():
    result = compare_runs(synthetic_run(profiled=False), synthetic_pool())
    assert (result.verdict, result.ratio) == ("inconclusive", None)
    assert "Only one side ran solver and sweep." in result.notes


def test_what_else_changed_is_noted():
    base, run = runs()
    for host in run.hosts.values():
        host.facts["kernel"] = "6.8.0"
    notes = compare_runs(base, run).notes
    assert notes == ("node[1-3]: kernel is 6.8.0, against 6.1.0-18-amd64 in the base.",)


def test_repeated_windows_of_a_harness_count_as_rounds():
    base, run = runs(0)
    for one, seconds in ((base, 0.1), (run, 0.15)):
        one.windows = [
            Window(f"q,{n}", "q", START + n, START + n + seconds + n / 1000, {"iteration": str(n)})
            for n in range(5)
        ]
    result = compare_runs(base, run)
    assert (result.verdict, result.decided_by) == ("slower", "window q")


def test_a_sweep_compares_each_variant_with_the_first():
    run = synthetic_run(2, rounds=4, warmups=1, variants={"n=1": 1, "n=2": 0.5, "n=3": 1.5})
    found = [(c.base.label, c.run.label, c.verdict) for c in compare_variants(run)]
    assert found == [("n=1", "n=2", "faster"), ("n=1", "n=3", "slower")]
    assert compare_variants(synthetic_run(rounds=3)) == []


def test_two_sweeps_are_compared_variant_by_variant():
    base = synthetic_run(2, rounds=4, variants={"n=1": 1, "n=2": 0.5, "n=8": 0.1})
    run = synthetic_run(2, rounds=4, variants={"n=1": 1, "n=2": 0.7}, seed=1, run_id="new")
    result = compare_runs(base, run)
    assert (result.verdict, result.decided_by) == ("slower", "solver: runtime with n=2")
    assert result.text.startswith("new did not run n=8, as the base did. new is slower")


def test_overhead_is_the_rounds_with_collectors_against_those_without():
    run = synthetic_run(2, rounds=5, noise=0.005, variants={"bare": 1, "profiled": 1.1})
    assert overhead(run) is None
    for window in run.windows:
        window.profiled, window.variant = window.variant == "profiled", None
    result = overhead(run)
    assert result.ratio == pytest.approx(1.1, rel=0.01)
    assert result.text.startswith("The workload with collectors is slower than the one without: ")
    del run.windows[2:]
    assert " 1 round) against the one without (" in overhead(run).text


def test_cost_adds_up_and_leaves_the_unmeasured_null():
    run = synthetic_run(2, noise=0)
    run.hosts["node2"].agent_cpu_seconds = None
    spent = cost(run)
    assert spent["collectors"] == {"perf-record": 0.016, "perf-stat": 0.004, "system": None}
    assert (spent["agent_cpu_seconds"], spent["cpu_seconds"]) == (0.004, 0.024)
    assert spent["hosts"]["node2"]["agent_cpu_seconds"] is None
    assert spent["hosts"]["node1"]["percent_of_core"] == pytest.approx(0.7, abs=0.01)
    assert cost(synthetic_pool())["cpu_seconds"] is None


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1.7e308, 5e-324, None])
def test_a_metric_that_is_no_result_is_left_out(value):
    base, run = runs()
    for one in (base, run):
        one.apps["solver"].metrics.append(AppMetric("latency", "lower"))
        for unit in one.executions:
            unit.metrics["latency"] = value if unit.round == "round-2" else 3.0
    assert change(compare_runs(base, run), "latency").ratio == pytest.approx(1)


def test_profiles_without_seconds_name_the_functions_that_changed():
    def folded(name, weights, event="samples"):
        run = synthetic_run(1, run_id=name)
        run.apps["solver"].kind = "service"
        profiles = unit_of(run, "node1").captures[0].reading.profiles
        profiles[:] = [profile_from(profiles[0].table, weights, event, None)]
        return run

    base, weights = folded("old", {"main;a": 300, "main;b": 9}), {"main;a": 900, "main;b": 9}
    text = compare_runs(base, folded("new", weights)).text
    assert text.endswith("no times to compare; own weight changed most in a (900 against 300)")
    assert compare_runs(base, folded("new", weights, "cycles")).text.endswith("to compare")
