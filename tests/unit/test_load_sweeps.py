"""Sweeps of a number: their curves, the offered load, and variants on other hosts."""

import json
import math
import re
from dataclasses import replace

import pytest
from scipy import stats

from fleetprof.analysis.compare import compare_by, compare_runs, compare_variants
from fleetprof.analysis.compare.gate import gate
from fleetprof.analysis.curves import curves_of
from fleetprof.analysis.numerals import numbers_of
from fleetprof.analysis.offered import offered_load
from fleetprof.model.run import AppMetric
from fleetprof.model.selection import Selection
from fleetprof.report.comparison.markdown import markdown
from fleetprof.report.comparison.result import Result
from fleetprof.report.comparison.rows import side_rows
from fleetprof.report.comparison.terminal import show
from fleetprof.report.page.variants import tables
from fleetprof.report.summary import summarise
from fleetprof.report.terminal import show_summary
from tests.synthetic import synthetic_sweep

RATE, P99 = AppMetric("rate", "higher", "req/s"), AppMetric("p99", "lower", "ms")
LOADS = {"load=500": (499, 1), "load=10k": (7200, 40), "load=2000": (1995, 2)}
TWO = {
    f"load={load},sched={sched}": (load, p99 * factor)
    for load, p99 in ((500, 1), (2000, 5))
    for sched, factor in (("idle", 1), ("other", 1 if load == 500 else 3))
}


def sweep(variants, *metrics, **options):
    return synthetic_sweep(variants, *(metrics or (RATE, P99)), **{"profiled": False} | options)


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        ("10000 2000 500", {"500": 500, "2000": 2000, "10000": 10000}),
        ("1M 2k 0.5 1e2 -1", {"-1": -1, "0.5": 0.5, "1e2": 100, "2k": 2000, "1M": 1e6}),
        ("1MiB 512KiB 1G", {"512KiB": 2**19, "1MiB": 2**20, "1G": 1e9}),
        ("1m 30s 500ms", {"500ms": 0.5, "30s": 30, "1m": 60}),
        ("1m 500k", {"500k": 5e5, "1m": 1e6}),
        ("50% 5%", {"5%": 5, "50%": 50}),
        ("2 1 max 100m", {"1": 1, "2": 2}),
        ("old new", {}),
        ("1 1.0", {}),
        ("1.2.3 1.2.4", {}),
        ("1e999 nan inf 3", {}),
    ],
)
def test_values_as_numbers(values, numbers):
    assert list(numbers_of(values.split()).items()) == list(numbers.items())


@pytest.mark.parametrize("rounds", [2, 3])
def test_a_point_is_the_summarys_figure_with_students_interval(rounds):
    run = sweep(LOADS | {"load=20k": None}, rounds=rounds, wobble=0.1)
    (line,) = curves_of(run).lines("load").values()
    assert [point.labels["load"] for point in line] == ["500", "2000", "10k", "20k"]
    assert (line[-1].failed, line[-1].estimates) == (1, {})
    p99 = next(one for measure, one in line[0].estimates.items() if measure.name == "p99")
    summary = summarise(run, (), (), None)
    assert p99.value == pytest.approx(summary["variants"][0]["apps"]["solver"]["metrics"]["p99"])
    logs = [math.log(value) for value in (0.9, 1, 1.1)]
    ends = stats.t.interval(0.95, 2, sum(logs) / 3, stats.sem(logs))
    assert p99.interval == (pytest.approx([*map(math.exp, ends)]) if rounds == 3 else None)


def test_no_output_gives_a_verdict_on_the_offered_load(capsys):
    run = sweep(LOADS)
    comparisons = compare_variants(run)
    summary = summarise(run, (), comparisons, None)
    show_summary(summary)
    texts = [capsys.readouterr().out, json.dumps(summary)]
    for found in (comparisons, compare_by(run, "load"), compare_variants(run, "load=2000")):
        show(Result(found))
        texts += [capsys.readouterr().out, markdown(Result(found)).replace("\\", "")]
    for text in texts:
        assert not re.search("slower|faster", text)
        assert "keeps up with the offered load up to load=2000 (1995 req/s); at load=10k" in text
        assert "From load=500 to load=10k, p99 of solver goes from 1 ms to 40 ms" in text
    result = gate(comparisons, 0.05)
    assert result.outcome == "error" and "load is the offered load" in result.text


def test_a_load_that_failed_is_said_and_spoils_no_other():
    run = sweep({"load=500": (500, 1), "load=1000": None, "load=2000": (2000, 2)})
    assert "(2000 req/s), the highest that was tried; load=1000 failed" in offered_load(run).text
    assert [one.outcome for one in compare_variants(run)] == ["failed", "no verdict"]
    assert compare_variants(run)[1].problems == ()


def test_the_other_variable_is_judged_at_equal_load():
    run = sweep(TWO)
    found = [(one.base.label, one.run.label, one.verdict) for one in compare_variants(run)]
    assert found == [
        ("load=500,sched=idle", "load=500,sched=other", "same"),
        ("load=2000,sched=idle", "load=2000,sched=other", "slower"),
    ]
    assert gate(compare_variants(run), 0.05).outcome == "failed"
    for window in ("load=2000,*", "load=2000,sched=other"):
        (one,) = compare_variants(run, window)
        assert (one.base.label, one.verdict) == ("load=2000,sched=idle", "slower")
    assert compare_by(run, "sched")[0].decided_by == "solver: p99 with load=2000"
    assert compare_by(run, "load")[0].outcome == "no verdict"
    assert [line.others for line in offered_load(run).lines] == ["sched=idle", "sched=other"]


def test_two_load_sweeps_are_judged_load_by_load():
    worse = sweep(LOADS | {"load=10k": (5000, 40)}, run_id="new")
    assert compare_runs(sweep(LOADS), worse).decided_by == "solver: rate with load=10k"


@pytest.mark.parametrize(
    ("name", "rates", "is_load"),
    [
        ("threads", {1: 1000, 4: 4000}, False),
        ("threads", {16: 16, 32: 32}, False),
        ("pipe", {1: 50_000, 16: 800_000}, False),
        ("build", {1: 1000, 2: 2000}, False),
        ("build", {9: 9, 18: 18}, False),
        ("r", {10: 10, 20: 20}, True),
        ("r", {100: 86, 200: 172}, True),
        ("r", {100: 84, 200: 168}, False),
        ("r", {100: 100, 119: 119}, False),
        ("r", {100: 100, 120: 120}, True),
        ("r", {100: 100, 200: 150}, False),
        ("load", {100: 96, 200: 150}, True),
        ("load", {100: 94, 200: 150}, False),
        ("targetQps", {1: 1000, 4: 4000}, True),
        ("rate", {0: 90_000, 100: 100, 200: 200}, True),
        ("sample_rate", {99: 5000, 999: 4900}, False),
    ],
)
def test_what_is_an_offered_load(name, rates, is_load):
    run = sweep({f"{name}={value}": (rate,) for value, rate in rates.items()}, RATE)
    assert bool(offered_load(run)) == is_load
    assert all(one.is_judged != is_load for one in compare_variants(run))


def test_a_time_or_a_setting_that_follows_the_variable_is_no_load():
    run = sweep({"delay=10": (10, 10), "delay=20": (20, 20)}, P99, AppMetric("setting"))
    assert compare_variants(run)[0].verdict == "slower"


@pytest.mark.parametrize(("share", "highest"), [(0.96, "200"), (0.94, "100")])
@pytest.mark.parametrize(("over_hosts", "each"), [("sum", 1), ("sum", 1 / 3), (None, 1 / 3)])
def test_up_to_which_load_it_keeps_up_on_several_hosts(share, highest, over_hosts, each):
    variants = {"load=100": (100 * each,), "load=200": (200 * each * share,)}
    (line,) = offered_load(sweep(variants, replace(RATE, over_hosts=over_hosts), hosts=3)).lines
    assert line.keeps_up_to == highest and "keeps up with" in line.text


def clients(counts, rate, over_hosts="sum"):
    variants = {f"clients={n}": (rate(n),) for n in counts}
    run = sweep(variants, replace(RATE, over_hosts=over_hosts), hosts=3, profiled=True)
    most = {window.id: int(window.labels["clients"]) for window in run.windows}
    run.executions = [e for e in run.executions if not e.app or int(e.host[-1]) <= most[e.round]]
    return run


@pytest.mark.parametrize(("counts", "verdict"), [((1, 3), "faster"), ((3, 1), "slower")])
def test_variants_on_other_hosts_are_compared_over_their_own(counts, verdict):
    (result,) = compare_variants(clients(counts, lambda _: 100))
    (rate,) = (one for one in result.changes if one.name == "rate")
    assert (result.verdict, result.problems, rate.over_hosts) == (verdict, (), "sum")
    assert rate.ratio == pytest.approx(counts[1] / counts[0])
    cpu = [sum(one[column] for one in result.functions) for column in (2, 3)]
    assert cpu == pytest.approx([0.1 * n for n in counts], rel=0.05)


def test_the_same_sum_from_fewer_hosts_passes_a_gate():
    found = compare_variants(clients((3, 1), lambda n: 300 / n))
    assert gate(found, 0.05, fail_inconclusive=True).text == "The gate passed"
    (alone,) = compare_variants(clients((3, 1), lambda n: 300 / n, None))
    assert alone.problems == () and "`over_hosts` combines them" in "".join(alone.notes)


def test_a_variants_own_host_must_still_give_its_metric():
    run = clients((1, 3), lambda _: 100)
    for one in run.executions:
        one.metrics = {} if one.host == "node3" else one.metrics
    assert "has no rate of solver on node3" in gate(compare_variants(run), 0.05).text


SUMMED = replace(RATE, over_hosts="sum")


@pytest.mark.parametrize("loads", [(100, 200, 400, 800), (200, 400, 800)])
def test_a_rate_that_has_levelled_off_does_not_fit_a_load_that_it_crosses(loads):
    run = sweep({f"load={load}": (min(load, 200),) for load in loads}, SUMMED, hosts=2)
    assert offered_load(run).lines[0].keeps_up_to == "200"


def test_a_flat_rate_that_crosses_the_variable_does_not_follow_it():
    assert not offered_load(sweep({f"rate={n}": (400,) for n in (100, 200, 400)}, RATE))


def load_of_each_host(*metrics):
    variants = {
        f"n={n},load={load}": (min(load, 600 / n), 5) for n in (1, 3) for load in (100, 200, 400)
    }
    run = sweep(variants, *metrics, hosts=3)
    run.apps["solver"].decides = False
    most = {window.id: int(window.labels["n"]) for window in run.windows}
    run.executions = [e for e in run.executions if not e.app or int(e.host[-1]) <= most[e.round]]
    return run


def test_more_hosts_that_are_offered_more_are_not_faster_for_it():
    run = load_of_each_host(SUMMED, replace(P99, over_hosts="max"))
    assert [line.keeps_up_to for line in offered_load(run).lines] == ["400", "200"]
    for one in (*compare_variants(run), *compare_by(run, "n")):
        assert one.verdict == "same" and one.decided_by.startswith("solver: p99")
        assert [row["hosts"] for row in side_rows(one)] == ["node1", "node[1-3]"]
    alone = compare_variants(load_of_each_host(SUMMED))
    assert {one.outcome for one in alone} == {"no verdict"}
    assert gate(alone, 0.05).outcome == "error"


def test_a_failed_round_does_not_mean_that_the_rate_fell_behind():
    run = sweep({f"load={load}": (load,) for load in (100, 200, 400)}, RATE, rounds=4)
    run.executions[0].status = run.status = "failed"
    (line,) = offered_load(run).lines
    assert line.keeps_up_to == "400" and line.text.endswith("; a round of load=100 failed")


def test_a_round_that_failed_in_its_setup_is_a_failed_round_of_its_variant():
    run = sweep({"load=100": None, "load=200": (200,), "load=400": (400,)}, RATE)
    never = run.windows.pop(0)
    run.unbegun[never.id], run.order = never.variant, dict.fromkeys(run.variants, 1)
    run.executions[0].start = run.executions[0].end = None
    (line,) = offered_load(run).lines
    assert line.keeps_up_to == "400" and line.text.endswith("; load=100 failed")
    assert summarise(run, (), (), None)["variants"][0]["failed_rounds"] == [never.id]
    assert tables(Selection(run))[0].rows[0][:3] == ("load=100", 0, 1)


def test_a_metric_whose_better_was_reversed_fails_a_gate():
    run = sweep({"b=x": (50,)}, replace(RATE, better="lower"), run_id="new")
    result = compare_runs(sweep({"b=x": (100,)}, RATE), run)
    assert result.verdict == "inconclusive" and gate([result], 0.05).outcome == "failed"
