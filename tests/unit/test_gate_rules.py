"""What passes a gate and what does not, on runs whose every value is given."""

import json
import re
from dataclasses import replace

import pytest

from fleetprof.analysis.compare import compare_by, compare_runs, compare_variants
from fleetprof.analysis.compare.gate import gate
from fleetprof.analysis.compare.samples import deciding_values
from fleetprof.errors import UsageError
from fleetprof.model.run import AppMetric, Window
from tests.synthetic import START, set_gauge, synthetic_run

RATE, P99 = AppMetric("rate", "higher", "req/s"), AppMetric("p99", "lower", "ms")
WOBBLE = (1.0, 1.004, 0.997, 1.002, 0.995, 1.001, 0.998)


def measured(name, *metrics, hosts=1, rounds=5, decides=False, **options):
    """Each metric is (its rule, its value); a list is by round, and a tuple by host."""
    options = {"noise": 0.002, "seed": len(name)} | options
    run = synthetic_run(hosts, rounds=rounds, run_id=name, profiled=False, **options)
    run.apps["solver"].decides = decides
    run.apps["solver"].metrics = [metric for metric, _ in metrics]
    for number, one in enumerate(one for one in run.executions if one.app):
        round, host = divmod(number, hosts)
        for metric, value in metrics:
            value = value[round] if isinstance(value, list) else value
            value = value[host] if isinstance(value, tuple) else value
            one.metrics[metric.name] = value and value * WOBBLE[round % len(WOBBLE)]
    return run


def judged(base, run, limit=0.05, **options):
    return gate([compare_runs(base, run)], limit, **options)


def row(base, run, name):
    return next(change for change in compare_runs(base, run).changes if change.name == name)


def crash(run, round):
    """As a run ends: there, with the later rounds never begun."""
    ids = [window.id for window in run.windows]
    run.unbegun = {f"repeat-{one.id}": one.variant for one in run.windows[round:]}
    run.status, run.windows = "failed", run.windows[:round]
    run.executions = [one for one in run.executions if one.round not in ids[round:]]
    last = next(one for one in run.executions if one.round == ids[round - 1])
    last.status, last.reason, last.end = "failed", "killed by SIGSEGV", last.start + 0.01
    return run


def with_windows(run, *windows):
    """Five repeats of each (name, labels, seconds)."""
    for n in range(5):
        for name, labels, seconds in windows:
            start = START + len(run.windows)
            own = labels | {"iteration": str(n)}
            id = ",".join([name, *(f"{key}={value}" for key, value in own.items())])
            run.windows.append(Window(id, name, start, start + seconds * WOBBLE[n], own))
    return run


def harness(name, *windows):
    run = synthetic_run(1, run_id=name, profiled=False)
    run.apps["solver"].kind = "service"
    return with_windows(run, *windows)


def test_a_candidate_that_is_far_worse_in_every_round_fails_however_wild():
    base, run = measured("old", (P99, 1)), measured("new", (P99, [1.5, 1.6, 400, 1.5, 900]))
    assert judged(base, run).outcome == "failed"
    assert row(base, run, "p99").interval[0] == pytest.approx(1.5, rel=0.01)
    assert judged(run, base).outcome == "passed"


def test_an_equal_candidate_passes_and_a_slower_one_fails():
    base = measured("old", (RATE, 1000))
    passed = judged(base, measured("new", (RATE, 1000)))
    assert (passed.outcome, passed.exit_code, passed.text) == ("passed", 0, "The gate passed")
    failed = judged(base, measured("new", (RATE, 800)))
    assert failed.exit_code == 6 and failed.text.endswith("over the limit of 5%")
    assert json.loads(json.dumps(failed.as_json(), allow_nan=False))["outcome"] == "failed"
    assert judged(base, measured("new", (RATE, 800)), 0.3).outcome == "passed"
    assert "which is 5.2% slower and over" in judged(base, measured("new", (RATE, 951))).text


@pytest.mark.parametrize(
    ("rate", "words"),
    [
        (None, "new has no rate of solver, which the base has"),
        ([1000, None, 1000, None, 1000], "new has no rate of solver in rounds 2 and 4"),
        (float("nan"), "new has no rate of solver"),
        (0, "new is slower than old: rate of solver 0 req/s"),
        ([1000, 1000, 0, 1000, 1000], "new is slower than old: rate of solver"),
    ],
)
def test_a_metric_that_vanishes_fails_however_fast_the_rest_is(rate, words):
    base = measured("old", (RATE, 1000), (P99, 10))
    run = measured("new", (RATE, rate), (P99, 5))
    assert judged(base, run).outcome == "failed"
    assert compare_runs(base, run).text.startswith(words)


def test_a_metric_that_one_host_lacks_or_that_measures_something_else_fails():
    base = measured("old", (RATE, 1000), hosts=3)
    run = measured("new", (RATE, (1000, None, 1000)), hosts=3)
    assert "new has no rate of solver on node2" in judged(base, run).text
    run = measured("new", (replace(RATE, unit="ms"), 1000), hosts=3)
    assert "new has rate of solver in ms, and the base in req/s" in judged(base, run).text


def test_each_row_has_the_rounds_that_it_used():
    base = measured("old", (RATE, [1000, None, 1000, 1000, 1000]))
    rate = row(base, measured("new", (RATE, 1000)), "rate")
    assert (rate.base_rounds, rate.run_rounds, rate.verdict) == (4, 5, "same")


def test_a_unit_that_changed_between_the_runs_is_converted():
    run = measured("new", (replace(P99, unit="s"), 1.8))
    assert row(measured("old", (P99, 900)), run, "p99").ratio == pytest.approx(2)


def test_a_new_metric_is_named_and_fails_nothing():
    base, run = measured("old", (RATE, 1000)), measured("new", (RATE, 1000), (P99, 5))
    assert judged(base, run).outcome == "passed"
    assert "Not judged, as only new has it: solver: p99." in compare_runs(base, run).notes


@pytest.mark.parametrize(("rate", "words"), [(0, "is 0 on both sides"), (None, "Neither side")])
def test_a_metric_that_is_dead_on_both_sides_is_an_error(rate, words):
    sides = (measured(name, (RATE, rate), decides=True) for name in ("old", "new"))
    result = judged(*sides)
    assert result.exit_code == 1 and words in result.text


def test_errors_that_stay_at_zero_pass_and_a_few_in_every_round_fail():
    errors = AppMetric("errors", "lower")
    base = measured("old", (RATE, 1000), (errors, 0))
    assert judged(base, measured("new", (RATE, 1000), (errors, 0))).text == "The gate passed"
    run = measured("new", (RATE, 9000), (errors, [1, 900, 2, 1, 4]))
    assert "errors of solver" in judged(base, run).text and judged(base, run).exit_code == 6


@pytest.mark.parametrize("round", [1, 2, 4, 5])
def test_a_crash_is_the_headline_and_fails_the_gate(round):
    good, broken = measured("ok", (RATE, 1000)), crash(measured("bad", (RATE, 1000)), round)
    headline = f"bad failed in round {round}: solver on node1: killed by SIGSEGV"
    assert compare_runs(good, broken).text == headline
    assert judged(good, broken).exit_code == 6
    assert judged(broken, good).exit_code == 1 and "The base, bad," in judged(broken, good).text


@pytest.mark.parametrize("status", ["interrupted", "running"])
def test_a_run_that_did_not_end_is_no_pass(status):
    run = measured("new", (RATE, 1000))
    run.status = status
    assert judged(measured("old", (RATE, 1000)), run).outcome == "failed"


def test_an_interrupted_sweep_is_the_fault_of_neither_side():
    run = measured("sweep", (RATE, 1000), variants={"v=a": 1, "v=b": 1})
    run.status = "interrupted"
    assert gate(compare_variants(run), 0.05).text.endswith("judge. The run was interrupted")


def test_one_variants_crash_is_no_fault_of_the_others():
    run = crash(measured("sweep", (RATE, 1000), variants={"v=a": 1, "v=b": 1, "v=c": 1}), 12)
    outcomes = {one.run.label: gate([one], 0.05).outcome for one in compare_variants(run)}
    assert outcomes == {"v=b": "error", "v=c": "failed"}


@pytest.mark.parametrize(
    ("losers", "outcome"), [(["new"], "failed"), (["old"], "error"), (["old", "new"], "error")]
)
def test_a_lost_host_leaves_a_verdict_but_no_pass(losers, outcome):
    runs = {name: measured(name, (RATE, 1000), hosts=2) for name in ("old", "new")}
    for name in losers:
        runs[name].hosts["node2"].status = "lost"
    assert compare_runs(*runs.values()).verdict == "same"
    result = judged(*runs.values())
    assert result.outcome == outcome and "lost node2" in result.text


def cut(run, rounds=5):
    for one in [one for one in run.executions if one.app][:rounds]:
        one.exit = None
    return run


def test_a_runtime_that_was_cut_decides_nothing():
    base, run = (cut(measured(name, decides=True)) for name in ("old", "new"))
    assert judged(base, run).exit_code == 1 and "decides nothing" in judged(base, run).text
    assert compare_runs(base, run).verdict == row(base, run, "runtime").verdict == "inconclusive"
    base, run = (cut(measured(name, (RATE, 1000), decides=True)) for name in ("old", "new"))
    assert judged(base, run).text == "The gate passed"


@pytest.mark.parametrize(("share", "outcome"), [(0.1, "error"), (0.8, "passed")])
def test_a_brief_helpers_metric_does_not_stand_for_a_cut_runtime(share, outcome):
    def with_helper(run):
        run.apps["load"] = replace(run.apps["solver"], name="load", metrics=[RATE], decides=False)
        for one in [one for one in run.executions if one.app]:
            end = one.start + share * (one.end - one.start)
            run.executions.append(replace(one, app="load", exit=0, end=end, metrics={"rate": 5}))
        return run

    base, run = (with_helper(cut(measured(name, decides=True))) for name in ("old", "new"))
    assert judged(base, run).outcome == outcome


def test_a_candidate_that_was_cut_where_the_base_finished_fails():
    result = judged(measured("old", decides=True), cut(measured("new", decides=True), 1))
    assert result.outcome == "failed" and "no runtime of solver in round 1" in result.text


def test_the_window_of_a_block_that_raised_is_no_speed_up():
    base, run = harness("old", ("scan", {}, 0.5)), harness("new", ("scan", {}, 0.1))
    assert compare_runs(base, run).verdict == "faster"
    run.windows[2].error = "it raised KeyError"
    assert "failed in window scan,iteration=2: it raised KeyError" in judged(base, run).text
    assert row(base, run, "window scan").run_rounds == 4


def test_a_window_that_was_skipped_is_no_pass():
    windows = ("scan", {}, 0.5), ("join", {}, 0.5)
    base, run = harness("old", *windows), harness("new", *windows)
    for window in run.windows:
        window.was_cut = window.name == "join"
    assert "new has no window join" in judged(base, run).text


@pytest.mark.parametrize("strict", [False, True])
def test_a_gate_that_could_not_have_failed_is_an_error(strict):
    base = measured("old", (RATE, 1000))
    for sides, words in [
        ((base, base), "compared with itself"),
        ((base, measured("new", (RATE, 10), rounds=2)), "Use --repeat 7"),
        ((measured("old"), measured("new")), "nothing to judge"),
    ]:
        result = judged(*sides, fail_inconclusive=strict)
        assert result.exit_code == 1 and words in result.text
    assert gate([], 0.05).outcome == "error"


def test_a_metric_with_too_few_rounds_to_fail_is_an_error_beside_one_with_enough():
    base = measured("old", (RATE, [1000, None, None, None, 1000]), (P99, 10))
    result = judged(base, measured("new", (RATE, 10), (P99, 10)))
    assert result.exit_code == 1 and "rate of solver" in result.text


def test_a_window_that_got_too_slow_to_come_three_times_is_no_pass():
    base = harness("old", ("scan", {}, 0.1), ("join", {}, 0.1))
    run = harness("new", ("scan", {}, 0.1), ("join", {}, 0.5))
    del run.windows[5:]
    result = judged(base, run)
    assert result.exit_code == 1 and "new has window join in only 2 rounds" in result.text


def test_a_metric_that_some_of_a_pools_tasks_lack_fails():
    def pool(name, *rates):
        run = measured(name, (RATE, rates), hosts=len(rates))
        run.apps["solver"].kind = "pool"
        for one in run.executions:
            one.task = one.host if one.app else None
        return run

    whole, holed = pool("old", 1000, 1000, 1000), pool("new", 1000, None, None)
    assert "new has no rate of solver in 2 tasks" in judged(whole, holed).text
    assert judged(pool("old", 1000, None, None), holed).outcome == "passed"


def test_a_hosts_small_loss_does_not_hide_a_large_one_of_the_mean():
    # The noise of two hosts cancels, so only the steady one and the mean are sure.
    p99 = [(10.3, 12 * noise, 12 / noise) for noise in (1, 1.4, 0.9, 1, 2.0)]
    steady = measured("old", (P99, 10), hosts=3)
    result = judged(steady, measured("new", (P99, p99), hosts=3))
    assert result.outcome == "failed" and result.checks[0].change.over_hosts == "mean"


def test_the_far_end_of_a_wild_interval_is_short():
    base, run = measured("old", (P99, 1), rounds=3), measured("new", (P99, [1, 9e3, 2]), rounds=3)
    assert re.search(r"lower and \de\d+% higher", compare_runs(base, run).text)


def test_one_hosts_regression_is_not_averaged_away():
    base, run = measured("old", (P99, 10), hosts=3), measured("new", (P99, (4, 4, 20)), hosts=3)
    p99 = row(base, run, "p99")
    assert (p99.verdict, p99.host, p99.ratio) == ("slower", "node3", pytest.approx(2))
    assert "p99 of solver on node3" in judged(base, run).text


def test_nor_is_that_of_a_fast_host_hidden_by_a_slow_one():
    base, run = (measured(n, (P99, (v, 100)), hosts=2) for n, v in [("old", 5), ("new", 10)])
    assert row(base, run, "p99").host == "node1" and judged(base, run).outcome == "failed"


def test_nor_one_that_strikes_another_host_in_each_round():
    moving = [tuple(20 if host == round else 10 for host in range(8)) for round in range(5)]
    p99 = row(measured("old", (P99, 10), hosts=8), measured("new", (P99, moving), hosts=8), "p99")
    assert (p99.verdict, p99.over_hosts, p99.ratio) == ("slower", "max", pytest.approx(2))


@pytest.mark.parametrize(("how", "value"), [("sum", 60), ("mean", 20), ("min", 10), ("max", 30)])
def test_over_hosts_combines_as_it_says(how, value):
    metric = replace(RATE, over_hosts=how), (10, 20, 30)
    rate = row(measured("old", metric, hosts=3), measured("new", metric, hosts=3), "rate")
    assert (rate.over_hosts, rate.run) == (how, pytest.approx(value, rel=0.01))


def test_one_client_is_not_the_same_as_three():
    one, three = measured("one", (RATE, 1000)), measured("three", (RATE, 1000), hosts=3)
    assert compare_runs(one, three).verdict == "inconclusive"
    assert judged(three, one).outcome == "failed"


@pytest.mark.parametrize(
    ("rate", "p99", "outcome"),
    [(1000, 11.5, "passed"), (1000, 12.5, "failed"), (960, 10, "failed")],
)
def test_each_metric_has_its_own_limit(rate, p99, outcome):
    rules = replace(RATE, fail_above=0.03), replace(P99, fail_above=0.2)
    base = measured("old", *zip(rules, (1000, 10), strict=True))
    assert judged(base, measured("new", *zip(rules, (rate, p99), strict=True))).outcome == outcome


def test_a_runtime_that_does_not_decide_widens_nothing():
    def result(decides):
        base = measured("old", (RATE, 1000), noise=0.3, decides=decides)
        return compare_runs(base, measured("newer", (RATE, 1000), noise=0.3, decides=decides))

    alone, beside = result(False), result(True)
    assert (alone.verdict, beside.verdict) == ("same", "inconclusive")
    assert beside.text.endswith("; rate of solver is the same")
    assert alone.changes[1].interval[1] < beside.changes[1].interval[1]


def test_inconclusive_names_the_sides_the_noisy_one_and_the_rounds_needed():
    base, noisy = measured("ok", (RATE, 1000)), [300, 900, 1100, 400, 700]
    run = measured("noisy", (RATE, noisy))
    assert re.fullmatch(
        r"Inconclusive: rate of solver in noisy \(60\d\.\d req/s, 5 rounds, 300 to 1097 req/s\) "
        r"against ok \(999\.6 req/s, 5 rounds, 995 to 1004 req/s\) is between \S+% lower and \S+% "
        r"higher; noisy is the noisy side, and about \d+ rounds a side would settle it",
        compare_runs(base, run).text,
    )
    assert "not ruled out in rate of solver" in judged(base, run).text
    assert judged(base, run, fail_inconclusive=True).exit_code == 6
    rounds = row(base, run, "rate").rounds_needed
    longer = measured("noisy", (RATE, noisy * rounds), rounds=rounds)
    assert compare_runs(measured("ok", (RATE, 1000), rounds=rounds), longer).verdict == "slower"


def test_a_gain_does_not_hide_a_doubt():
    base = measured("old", (RATE, 1000), (P99, 10))
    run = measured("new", (RATE, 2000), (P99, [5, 40, 8, 30, 11]))
    assert compare_runs(base, run).text.endswith("; p99 of solver is inconclusive")


def loaded(run, steal=0.0, others=0.0, busy=50.0):
    run.hosts["node1"].facts["cpus"] = 2
    set_gauge(run, "node1", "cpu.steal", steal)
    set_gauge(run, "node1", "cpu.busy", busy)
    set_gauge(run, "node1", "cpu.others", others, "cores")
    return run


def solver(name, factor=1.0, **load):
    options = {"rounds": 5, "noise": 0.005, "frequency": 9, "slow": {"*": {"*": factor}}}
    return loaded(synthetic_run(1, run_id=name, **options), **load)


@pytest.mark.parametrize("load", [{"steal": 10.0}, {"others": 1.0, "busy": 100.0}])
def test_a_difference_that_the_load_could_explain_is_inconclusive(load):
    result = compare_runs(solver("calm"), solver("busy", 1.12, **load))
    assert result.verdict == "inconclusive" and "the load differed" in result.text
    assert result.load.differs and re.search("steal .* in busy, .*steal .* calm", result.load.text)
    assert compare_runs(solver("busy", 1.12, **load), solver("calm")).verdict == "inconclusive"
    # It explains neither a larger change, nor one the other way.
    assert compare_runs(solver("calm"), solver("busy", 2, **load)).verdict == "slower"
    assert compare_runs(solver("busy", **load), solver("calm", 1.12)).verdict == "slower"


@pytest.mark.parametrize(("queued", "verdict"), [(0.875, "inconclusive"), (0.375, "slower")])
def test_on_a_full_machine_the_queue_tells_a_squeeze_from_a_sleep(queued, verdict):
    def squeezed(name, factor, used, queued):
        run = solver(name, factor, others=2 - used, busy=100.0)
        for one in (one for one in run.executions if one.app):
            running, waiting = one.captures[1].reading.series
            running.values[0], waiting.values[0] = used * one.seconds, queued * one.seconds
        return run

    base, run = squeezed("old", 1, 0.25, 0.75), squeezed("new", 2, 0.125, queued)
    assert compare_runs(base, run).verdict == verdict


def test_a_load_that_is_alike_excuses_nothing():
    result = compare_runs(solver("old", steal=20.0), solver("new", 1.12, steal=21.0))
    assert result.verdict == "slower" and not result.load.differs


def test_rounds_that_took_turns_are_paired_so_that_a_drift_cancels():
    drift = [1000 * 0.8**round * factor for round in range(7) for factor in (1, 0.9)]
    run = measured("sweep", (RATE, drift), rounds=7, variants={"v=old": 1, "v=new": 1})
    assert gate(compare_variants(run), 0.05).outcome == "failed"
    apart = (measured(name, (RATE, drift[n::2]), rounds=7) for n, name in enumerate("ab"))
    assert compare_runs(*apart).verdict == "inconclusive"


def test_windows_are_compared_by_a_label_and_narrowed_by_a_glob():
    seconds = {("scan", "csv"): 0.4, ("scan", "orc"): 0.2, ("join", "csv"): 0.3}
    seconds["join", "orc"] = 0.6
    run = harness("run", *((name, {"format": f}, s) for (name, f), s in seconds.items()))
    (both,) = compare_by(run, " format ")
    assert (both.run.label, both.decided_by) == ("format=orc", "window join")
    assert [one.verdict for one in (both, *compare_by(run, "format", "sc*"))] == [
        "slower",
        "faster",
    ]
    with pytest.raises(UsageError, match="They have format and iteration"):
        compare_by(run, "fromat")
    with pytest.raises(UsageError, match="It has scan,format=csv"):
        compare_by(run, "format", "nothing*")


def test_nested_windows_are_told_apart_by_the_labels_around_them():
    run = harness("run", ("scan", {"format": "csv"}, 0.2), ("scan", {"format": "orc"}, 0.4))
    for window in run.windows:
        window.inherited, window.labels = window.labels, {}
    (result,) = compare_by(run, "format")
    assert (result.verdict, result.decided_by, result.run.repeats) == ("slower", "window scan", 5)
    names = [one.quantity.name for one in deciding_values(run)]
    assert names == ["window scan,format=csv", "window scan,format=orc"]


def test_a_sweep_of_two_axes_is_compared_along_one():
    variants = {"b=old,n=1": 1, "b=old,n=2": 2, "b=new,n=1": 1, "b=new,n=2": 3}
    (result,) = compare_by(measured("sweep", decides=True, variants=variants), "b")
    verdicts = {change.name: change.verdict for change in result.changes}
    assert verdicts == {"runtime with n=1": "same", "runtime with n=2": "slower"}


def test_deciding_values_are_those_that_a_comparison_takes():
    metrics = (replace(RATE, over_hosts="sum"), 500), (P99, (5, 9)), (AppMetric("rows"), 7)
    found = deciding_values(crash(measured("run", *metrics, hosts=2), 3))
    assert {(one.quantity.name, one.host): one.values for one in found} == {
        ("rate", None): pytest.approx([1000, 1004]),
        ("p99", "node1"): pytest.approx([5, 5.02]),
        ("p99", "node2"): pytest.approx([9, 9.036]),
    }
