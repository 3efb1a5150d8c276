"""A harness's windows: whose functions a comparison gives, their repeats, and their own numbers."""

import json
import re
from pathlib import Path

import pytest

from fleetprof.analysis.compare import compare_by, compare_runs
from fleetprof.analysis.compare.explained import FEWEST_SAMPLES
from fleetprof.analysis.compare.gate import gate
from fleetprof.analysis.compare.samples import deciding_values
from fleetprof.exports.choice import select
from fleetprof.model.run import Recorded
from fleetprof.model.window_names import COUNTING_LABELS
from fleetprof.report.comparison.junit import junit
from fleetprof.report.comparison.markdown import markdown
from fleetprof.report.comparison.result import Result
from fleetprof.report.comparison.terminal import show
from fleetprof.report.summary import summarise
from fleetprof.report.terminal import show_summary
from fleetprof.report.terminal.figures import MOST_WINDOW_ROWS
from tests.synthetic import synthetic_harness

Q5 = "query,query=q5"
# q2 gains more seconds than q5 does, and by a far smaller factor.
BEFORE = {"query=q2": {"detoast": 2.0}, "query=q5": {"index_scan": 0.02}}
AFTER = {"query=q2": {"detoast": 2.5}, "query=q5": {"seq_scan": 0.2}}


def pair(**options):
    return synthetic_harness("old", BEFORE, **options), synthetic_harness("new", AFTER, **options)


def moved(comparison):
    return {one.function: round(one.seconds_delta, 6) for one in comparison.functions}


@pytest.mark.parametrize("window", [None, "query*", Q5, f"window {Q5}", "*q5*"])
def test_the_functions_are_those_of_the_window_that_decided(window):
    result = compare_runs(*pair(), window)
    assert (result.decided_by, result.functions_of.window) == (f"window {Q5}", Q5)
    assert moved(result) == {"seq_scan": 0.2, "index_scan": -0.02}


def test_they_are_of_one_iteration_on_all_hosts_however_many_there_were():
    base, run = (
        synthetic_harness("old", BEFORE, 3, hosts=2),
        synthetic_harness("new", AFTER, 9, hosts=2),
    )
    run.windows[1].was_cut = True
    result = compare_runs(base, run)
    assert moved(result) == {"seq_scan": 0.4, "index_scan": -0.04}
    assert result.functions_of == (Q5, 3, 8, 120, 3200, False)


def test_an_iteration_without_a_sample_counts_as_none():
    base = synthetic_harness("old", BEFORE | {"query=q5": {"index_scan": 0.0004}})
    result = compare_runs(base, synthetic_harness("new", AFTER), Q5)
    assert moved(result)["index_scan"] == -0.0004
    (cpu,) = (one for one in result.changes if one.name.startswith("sampled CPU time"))
    assert (cpu.base, cpu.base_rounds) == (pytest.approx(0.0004), 5)


def test_an_iteration_in_which_the_daemon_restarted_is_not_taken_for_idle():
    base, run = pair()
    (execution,) = (one for one in run.executions if one.app)
    start, end = next(w for w in run.windows if w.labels["query"] == "q5").span(execution.host)
    execution.restarts = [(start + 0.01, end - 0.01)]
    (profile,) = execution.captures[0].reading.profiles
    profile.weight[(start <= profile.time) & (profile.time < end)] = 0
    assert moved(compare_runs(base, run, Q5))["seq_scan"] == 0.2


def test_a_damaged_profile_explains_nothing():
    base, run = pair()
    run.executions[0].captures[0].reading.status = "damaged"
    result = compare_runs(base, run)
    assert (result.verdict, result.functions, result.functions_of) == ("slower", (), None)


@pytest.mark.parametrize("samples", [FEWEST_SAMPLES - 1, FEWEST_SAMPLES])
def test_too_few_samples_are_said(samples):
    base = synthetic_harness("old", BEFORE | {"query=q5": {None: 0.01}})
    run = synthetic_harness("new", BEFORE | {"query=q5": {None: 0.1, "parse": samples / 5000}})
    result = compare_runs(base, run)
    assert result.functions_of[3:] == (0, samples, samples < FEWEST_SAMPLES)
    assert ("too few samples" in markdown(Result([result]))) == (samples < FEWEST_SAMPLES)


def test_every_output_says_whose_functions_they_are(capsys):
    comparison = compare_runs(*pair())
    result = Result([comparison], gate([comparison], 0.05))
    show(result)
    printed = capsys.readouterr().out
    for text in (printed, markdown(result).replace("\\", "")):
        assert f"iteration of window {Q5}" in text and "seq_scan" in text and "detoast" not in text
    assert "--window query,query=q2" in printed
    assert json.loads(json.dumps(comparison.as_json()))["functions_of"]["window"] == Q5
    failures = re.findall(r"(?s)<failure.*?</failure>", junit(result))
    assert [re.findall("detoast|seq_scan", text) for text in failures] == [
        ["detoast"],
        ["seq_scan"],
    ]


@pytest.mark.parametrize("window", [None, Q5, "*q5*"])
def test_within_one_run_by_a_label(window):
    sides = {"a": BEFORE, "b": AFTER}
    queries = {f"config={c},{q}": spent for c, own in sides.items() for q, spent in own.items()}
    (result,) = compare_by(synthetic_harness("run", queries), "config", window)
    assert (result.run.label, result.functions_of.window) == ("config=b", Q5)
    assert moved(result) == {"seq_scan": 0.2, "index_scan": -0.02}


@pytest.mark.parametrize("counter", ["iteration", "Iteration", "RUN", "attempt", "seed"])
def test_labels_that_count(counter):
    base, run = pair(counter=counter)
    assert compare_runs(base, run).decided_by == f"window {Q5}"
    assert len(select(run, window=Q5).windows) == 5


def test_the_manual_lists_exactly_the_labels_that_count():
    manual = (Path(__file__).parents[2] / "docs/rounds.md").read_text()
    listed = re.search(r"(?s)These labels only count.*?:(.*?)\.", manual)[1]
    assert tuple(re.findall(r"`(\w+)`", listed)) == COUNTING_LABELS


def test_a_label_that_keeps_windows_apart_is_named_with_the_fix():
    fix = (
        "the label n keeps its windows from being repeats. If n only counts them, name it iteration"
    )
    result = compare_runs(*pair(counter="n", iterations=3))
    assert result.verdict == "inconclusive" and fix in result.text
    assert fix in gate([result], 0.05).text
    assert "label" not in compare_runs(*pair(counter="n", iterations=2)).text


def test_the_label_that_counts_up_is_the_one_suspected():
    sizes = {f"rows={rows}": {"scan": 0.1} for rows in (10, 100, 1000)}
    runs = [synthetic_harness(name, sizes, counter="k") for name in "ab"]
    assert "the label k keeps" in compare_runs(*runs).text
    names = {f"query=q{n}": {"scan": 0.1} for n in range(4)}
    result = compare_runs(*(synthetic_harness(name, names, 1) for name in "ab"))
    assert "label" not in result.text + "".join(result.notes)


def recording(name, *numbers, key="rows"):
    """In each iteration of q5, the next of the numbers."""
    run = synthetic_harness(name, BEFORE)
    for n, window in enumerate(run.windows[1::2]):
        if number := numbers[n % len(numbers)]:
            window.recorded[key] = number._replace(value=number.value * (1 + n / 1000))
    return run


RATE = Recorded(1200, "rows/s", "higher")


def test_a_recorded_number_decides_if_it_says_which_way_is_better():
    result = compare_runs(recording("old", RATE), recording("new", RATE._replace(value=600)))
    assert (result.verdict, result.decided_by) == ("slower", f"rows in window {Q5}")
    assert (result.ratio, result.functions_of.window) == (pytest.approx(2), Q5)
    assert gate([result], 0.05).exit_code == 6
    plain = compare_runs(recording("old", Recorded(1200)), recording("new", Recorded(600)))
    assert plain.verdict == "same"
    assert [one.verdict for one in plain.changes if one.kind == "metric"] == ["lower"]


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ([None], f"new has no rows in window {Q5}, which the base has"),
        (
            [RATE, RATE, RATE, None],
            f"new has no rows in window {Q5} in 1 iteration; the base has it in all",
        ),
        ([RATE._replace(value=float("nan"))], "which the base has"),
        ([Recorded(600, "rows/s", "lower")], "as better when lower, and the base when higher"),
        ([RATE._replace(unit="ms")], "in ms, and the base in rows/s"),
    ],
)
def test_a_candidate_that_lacks_a_recorded_number_fails(numbers, words):
    result = gate([compare_runs(recording("old", RATE), recording("new", *numbers))], 0.05)
    assert result.outcome == "failed" and words in result.text


def test_recorded_units_are_converted_within_a_run_and_between_runs():
    ms, s = Recorded(1500, "ms", "lower"), Recorded(1.5, "s", "lower")
    result = compare_runs(recording("old", ms, s), recording("new", s))
    assert gate([result], 0.05).text == "The gate passed"
    (change,) = (one for one in result.changes if one.kind == "metric")
    assert (change.unit, change.run) == ("ms", pytest.approx(1503, abs=1))


def test_recorded_numbers_are_in_the_history_the_summary_and_the_terminal(capsys):
    run = recording("run", RATE)
    run.windows[-1].error = "it raised KeyError"
    kept = {one.quantity.name: one.values for one in deciding_values(run)}
    assert kept[f"rows in window {Q5}"] == pytest.approx([1200, 1201.2, 1202.4, 1203.6])
    summary = json.loads(json.dumps(summarise(run, (), (), None), allow_nan=False))
    recorded = [window["recorded"] for window in summary["windows"][:2]]
    assert recorded == [{}, {"rows": {"value": 1200, "unit": "rows/s", "better": "higher"}}]
    show_summary(summary)
    assert re.search(rf"{Q5} +4 +1 +20 ms +rows 1202 rows/s", capsys.readouterr().out)


@pytest.mark.parametrize("more", [0, 1])
def test_the_terminal_lists_only_so_many_windows(more, capsys):
    queries = {f"query=q{n}": {"scan": 0.01} for n in range(MOST_WINDOW_ROWS + more)}
    show_summary(summarise(synthetic_harness("run", queries, 1), (), (), None))
    printed = capsys.readouterr().out
    assert (printed.count("query=q"), printed.count("1 more in")) == (MOST_WINDOW_ROWS, more)


def test_a_failed_window_has_its_readable_name():
    base, run = (synthetic_harness(name, {"sql=select count(*)": {"f": 0.1}}) for name in "ab")
    run.windows[1].id, run.windows[1].error = "query,sql=select%20count", "it raised KeyError"
    assert "window query,sql=select count(*),iteration=1: it" in compare_runs(base, run).text
