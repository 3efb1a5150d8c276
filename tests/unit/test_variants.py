"""No output blends variants, or takes a round that does not count."""

import csv
import json
import re
import subprocess
from dataclasses import replace

import pytest

from fleetprof.analysis.compare import compare_variants
from fleetprof.analysis.cost import cost
from fleetprof.analysis.rules import find
from fleetprof.errors import UsageError
from fleetprof.exports import export, select
from fleetprof.model.run import AppMetric, Window
from fleetprof.model.selection import Selection, counted_windows
from fleetprof.model.window_names import windows_matching
from fleetprof.report.summary import summarise
from fleetprof.store.tables import write_tables
from tests.queries import caveats_in, run_query
from tests.synthetic import START, set_gauge, synthetic_run, unit_of

RATES = {"pipe=1": 19_000, "pipe=16": 196_000}
CRASHED = "round-8"  # the last of pipe=16; rounds 1 and 2 warm up


def summary_of(run):
    return json.loads(json.dumps(summarise(run, (), (), None), allow_nan=False))


def in_round(run, round):
    return [one for one in run.executions if one.round == round]


@pytest.fixture
def sweep(tmp_path):
    """pipe=16 takes twice as long. Its warm-up and its crashed round have wild figures."""
    variants = {"pipe=1": 1, "pipe=16": 2}
    run = synthetic_run(2, seconds=0.5, rounds=3, warmups=1, variants=variants, noise=0)
    run.folder = tmp_path / "run"
    run.apps["solver"].metrics = [AppMetric("rate", "higher", "req/s", over_hosts="sum")]
    for window in run.windows:
        window.labels = {"repeat": window.id, "pipe": window.variant.partition("=")[2]}
        for execution in in_round(run, window.id):
            is_wild = window.warmup or window.id == CRASHED
            execution.metrics["rate"] = 1 if is_wild else RATES[window.variant]
    crashed = in_round(run, CRASHED)[0]
    crashed.status, crashed.exit, crashed.end = "failed", 7, crashed.start + 0.01
    return run


def test_each_variant_has_its_own_figures(sweep):
    first, second = summary_of(sweep)["variants"]
    assert (first["labels"], first["rounds"], first["failed_rounds"]) == ({"pipe": "1"}, 3, [])
    assert (second["name"], second["rounds"], second["failed_rounds"]) == ("pipe=16", 2, [CRASHED])
    for variant, seconds in ((first, 0.5), (second, 1.0)):
        rate, app = RATES[variant["name"]], variant["apps"]["solver"]
        assert app["seconds"] == pytest.approx(seconds)
        assert (app["metrics"], app["over_hosts"]) == ({"rate": 2 * rate}, {"rate": "sum"})
        own = variant["hosts"]["node2"]["apps"]["solver"]
        assert own["metrics"] == {"rate": rate}
        counted = own["collectors"]["perf-stat"]["totals"]["task-clock"]
        assert counted == pytest.approx(1000 * seconds)
        hot = variant["hottest"][0]
        assert (hot["function"], hot["rounds"]) == ("compute_flux", variant["rounds"])
        assert hot["seconds_per_round"] == pytest.approx(2 * 0.4 * seconds, rel=0.1)


def test_a_sweep_has_no_figure_over_all_variants(sweep):
    summary = summary_of(sweep)
    own = summary["hosts"]["node1"]["apps"]["solver"]
    for app in (own, summary["apps"]["solver"]):
        assert (app["seconds"], app["metrics"]) == (None, {"rate": None})
    assert (own["status"], own["collectors"]["perf-stat"]["totals"]) == (
        "failed",
        {"task-clock": None},
    )
    assert {hot["variant"] for hot in summary["hottest"]} == set(RATES)


def test_a_variant_that_never_began_is_listed_without_figures(sweep):
    sweep.unbegun = {"round-9": "pipe=64"}
    last = summary_of(sweep)["variants"][-1]
    assert (last["labels"], last["rounds"], last["hottest"]) == ({"pipe": "64"}, 0, [])
    assert last["apps"]["solver"]["seconds"] is None
    with pytest.raises(UsageError, match='ended before "pipe=64" began'):
        select(sweep, variant="pipe=64")


def test_a_variant_that_always_crashed_has_no_figures(sweep):
    for execution in sweep.executions:
        if sweep.variants.get(execution.round) == "pipe=16":
            execution.status, execution.exit = "failed", 7
    variant = summary_of(sweep)["variants"][1]
    assert (variant["rounds"], len(variant["failed_rounds"]), variant["hottest"]) == (0, 4, [])
    assert variant["apps"]["solver"]["metrics"] == {"rate": None}
    assert variant["hosts"]["node1"]["apps"]["solver"]["seconds"] is None


@pytest.mark.parametrize("over_hosts", ["sum", "mean", "max", "min"])
def test_the_summary_and_the_comparison_take_one_mean(sweep, over_hosts):
    sweep.apps["solver"].metrics = [AppMetric("rate", "higher", over_hosts=over_hosts)]
    for number, execution in enumerate(one for one in sweep.executions if one.app):
        execution.metrics["rate"] = 10 ** (number % 5)
    (comparison,) = compare_variants(sweep)
    (change,) = (one for one in comparison.as_json()["changes"] if one["name"] == "rate")
    shown = [one["apps"]["solver"]["metrics"]["rate"] for one in summary_of(sweep)["variants"]]
    assert shown == pytest.approx([change["base"], change["run"]], rel=1e-5)


def test_hosts_that_are_judged_alone_show_the_worst():
    run = synthetic_run(3, profiled=False)
    run.apps["solver"].metrics = [AppMetric("p99", "lower", "ms"), AppMetric("rows")]
    for host, value in zip(run.hosts, (4, 4, 20), strict=True):
        unit_of(run, host).metrics = {"p99": value, "rows": value}
    run.commit = "7467cb3"
    summary = summary_of(run)
    assert (summary["commit"], summary["variants"]) == ("7467cb3", [])
    assert summary["apps"]["solver"]["metrics"] == {"p99": 20, "rows": None}
    assert summary["apps"]["solver"]["over_hosts"] == {"p99": "worst", "rows": None}


def test_the_hottest_of_several_apps_are_in_order_of_one_share():
    run = synthetic_run(1, seconds=1)
    run.apps["load"] = replace(run.apps["solver"], name="load")
    run.executions += [replace(unit_of(run, "node1"), app="load") for _ in range(3)]
    hot = summary_of(run)["hottest"]
    shares = [one["overall_share"] for one in hot]
    assert shares == sorted(shares, reverse=True) and {one["app"] for one in hot} == set(run.apps)
    assert shares[0] == pytest.approx(0.75 * hot[0]["share"], rel=1e-4)


def test_the_counters_of_a_host_that_failed_are_partial():
    run = synthetic_run(2, seconds=0.1)
    unit_of(run, "node2").status, unit_of(run, "node2").exit = "failed", 7
    apps = [host["apps"]["solver"] for host in summary_of(run)["hosts"].values()]
    inexact = [app["collectors"]["perf-stat"]["inexact"] for app in apps]
    assert inexact == [{}, {"task-clock": "partial"}]


def test_a_round_that_failed_is_left_out_whole(sweep):
    selection = Selection(sweep)
    assert [selection.why_not(one) for one in in_round(sweep, CRASHED)] == [
        "failed",
        "in a failed round",
    ]
    assert counted_windows(sweep) == {f"round-{number}" for number in range(3, 8)}


def test_a_window_does_not_count_if_it_or_one_within_it_failed():
    run = synthetic_run(1, profiled=False)
    run.windows = [
        Window("suite", "suite", START, START + 1),
        Window("suite/bad", "bad", START, START + 1, parent="suite", error="it raised KeyError"),
        Window("suite/good", "good", START, START + 1, parent="suite"),
        Window("last", "last", START, START + 1, was_cut=True),
    ]
    assert counted_windows(run) == {"suite/good"}


def test_the_cost_is_of_the_rounds_that_had_collectors():
    run = synthetic_run(1, rounds=2, noise=0)
    run.hosts["node1"].agent_cpu_seconds = 0
    run.windows[1].profiled, in_round(run, "round-2")[0].captures = False, []
    assert cost(run)["percent_of_core"] == pytest.approx(0.5, rel=0.02)


def test_a_shortage_is_of_the_variant_that_had_it(sweep):
    set_gauge(sweep, "node1", "cpu.iowait", 0)
    series = unit_of(sweep, "node1", None).captures[0].reading.series[-1]
    spans = [(w.start, w.end + 0.2) for w in sweep.windows if w.variant == "pipe=16"]
    series.values = [60 * any(a < time <= b for a, b in spans) for time in series.times]
    (finding,) = (one for one in find(sweep) if one.kind == "io-wait")
    assert finding.variant == "pipe=16"
    assert finding.text.startswith("node1 waited for I/O: with pipe=16,")
    assert "(mean 60%" in finding.text


def test_a_shortage_during_the_warm_up_is_none(sweep):
    set_gauge(sweep, "node1", "swap.out", 0)
    unit_of(sweep, "node1", None).captures[0].reading.series[-1].values[0] = 1 << 30
    assert "swap" not in {one.kind for one in find(sweep)}


def weight_in(run, *rounds):
    executions = (one for one in run.executions if one.round in rounds)
    return sum(int(one.captures[0].reading.profiles[0].weight.sum()) for one in executions)


def folded_by_root(run, **only):
    path, roots = run.folder.with_name("out.folded"), {}
    notes = export(select(run, **only), "folded", path)
    for line in path.read_text().splitlines():
        root = line.partition(";")[0]
        roots[root] = roots.get(root, 0) + int(line.rpartition(" ")[2])
    return roots, " ".join(notes)


@pytest.mark.parametrize(
    "only",
    [
        {"variant": "pipe=16"},
        {"variant": " pipe = 16"},
        {"window": "pipe=16"},
        {"window": "pipe=1?"},
        {"variant": "pipe=16", "window": "round-*"},
    ],
)
def test_one_variant_is_exported_without_its_warm_up_and_its_crash(sweep, only):
    assert folded_by_root(sweep, **only)[0] == {"solver": weight_in(sweep, "round-4", "round-6")}


def test_a_whole_sweep_is_exported_with_its_variants_apart(sweep):
    roots, notes = folded_by_root(sweep)
    assert roots == {
        "pipe=1": weight_in(sweep, "round-3", "round-5", "round-7"),
        "pipe=16": weight_in(sweep, "round-4", "round-6"),
    }
    assert "--variant pipe=1" in notes and f"{CRASHED} did not finish (failed)" in notes
    path = sweep.folder.with_name("out.json")
    export(select(sweep, host="node1"), "speedscope", path)
    names = [profile["name"] for profile in json.loads(path.read_text())["profiles"]]
    assert names == ["pipe=1 node1 solver", "pipe=16 node1 solver"]


def test_pprof_has_a_sample_type_for_each_variant(sweep, need):
    path = sweep.folder.with_name("cpu.pb.gz")
    export(select(sweep), "pprof", path)
    command = [need("go"), "tool", "pprof", "-top", "-unit=ns", "-sample_index=pipe=16", path]
    top = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert int(re.search(r"of (\d+)ns total", top)[1]) == weight_in(sweep, "round-4", "round-6")


def test_a_round_that_does_not_count_is_exported_only_by_its_id(sweep):
    for round in ("round-1", CRASHED):
        assert folded_by_root(sweep, window=round)[0] == {"solver": weight_in(sweep, round)}
    with pytest.raises(UsageError, match="has only what does not count"):
        select(sweep, window="round-[12]")


def test_a_wrong_variant_is_refused_with_the_right_ones(sweep):
    with pytest.raises(UsageError, match=r'no variant "pipe=2"\. It has pipe=1, pipe=16\.'):
        select(sweep, variant="pipe=2")
    with pytest.raises(UsageError, match="is no sweep"):
        select(synthetic_run(1, profiled=False), variant="pipe=2")


def test_windows_are_named_by_id_as_compare_prints_them_or_by_glob():
    windows = [
        Window(f"q,n={n},i={i}", "q", 0, 1, {"n": n, "i": i}) for n in ("1", "[2]") for i in "01"
    ]
    for pattern, places in {
        "q,n=1,i=1": [1],
        "window q, n=1": [0, 1],
        "q,n=[2]": [2, 3],
        "*i=0": [0, 2],
        "q": [0, 1, 2, 3],
        "r*": [],
    }.items():
        assert windows_matching(windows, pattern) == [windows[at] for at in places], pattern


def test_sql_tells_variants_and_the_rounds_that_count(sweep):
    write_tables(sweep)
    sql = """SELECT variant, avg(value) FROM scalars JOIN windows USING (run, window)
        WHERE counted AND metric = 'rate' GROUP BY 1"""
    assert dict(run_query([sweep.folder], sql)[1]) == RATES
    assert caveats_in([sweep.folder], sql) == []
    hints = caveats_in([sweep.folder], "SELECT avg(value) FROM scalars WHERE metric = 'rate'")
    assert "group by `variant`" in hints[0] and "WHERE counted" in hints[1]
    stored = f"FROM '{sweep.folder}/tables/windows.parquet' ORDER BY start"
    names, rows = run_query([sweep.folder], stored)
    viewed = f"SELECT {', '.join(names)} FROM windows ORDER BY start"
    assert run_query([sweep.folder], viewed) == (names, rows)


def test_each_row_of_a_csv_has_its_variant_and_whether_it_counts(sweep):
    def rates(**only):
        export(select(sweep, **only), "csv", path := sweep.folder.with_name("all.csv"))
        with path.open(newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["metric"] == "rate"]
        return {(row["variant"], row["counted"], float(row["value"])) for row in rows}

    counted = {(variant, "True", rate) for variant, rate in RATES.items()}
    assert rates() == counted | {(variant, "False", 1) for variant in RATES}
    assert rates(variant="pipe=16") == {("pipe=16", "True", 196_000)}


def test_a_trace_of_one_variant_has_only_its_rounds(sweep):
    export(select(sweep, "node1", variant="pipe=16"), "perfetto", sweep.folder.with_name("t.json"))
    events = json.loads(sweep.folder.with_name("t.json").read_text())["traceEvents"]
    lengths = [one["dur"] for one in events if one["name"] == "solver" and one["ph"] == "X"]
    assert lengths == pytest.approx([1e6, 1e6], abs=10)
