"""Odd text stays text, and missing data is shown as missing."""

import math

import pytest

from fleetprof.analysis.compare import compare_runs
from fleetprof.analysis.findings import Finding
from fleetprof.model.profiles import Frame
from fleetprof.model.readings import Event, Reading, Scalar, Series
from fleetprof.model.run import AppRecord, Capture, Execution, HostRecord, Stages, StoredRun, Window
from fleetprof.report.page import write_comparison
from fleetprof.text import printable
from tests.browser.reading import caption, chart, frame_at, keyed, rows
from tests.browser.runs import run_of, stacks
from tests.synthetic import START, moved_to, synthetic_run, unit_of

ODD = "</script><!--<img src=x onerror=alert(1)><&>\"'{{ 7*7 }}\x1b[31m\0\u202e\udcff日本"
SHOWN = printable(ODD)


def odd_run(folder):
    profile = stacks(
        [(f"app;{ODD}", 2), ("app;__proto__;constructor", 1)],
        times=[1, 2],
        frames={ODD: Frame(ODD, ODD, ODD, file=ODD)},
    )
    run = run_of(folder, {"__proto__": profile, "b": profile}, seconds=4)
    run.id, run.tag, run.command, run.warnings = ODD, ODD, ["run", ODD], [ODD]
    run.hosts[ODD] = HostRecord(ODD, "ok", ODD, {ODD: ODD})
    run.apps[ODD] = AppRecord(ODD)
    run.windows = [Window(ODD, ODD, START, START + 3)]
    series = Series(ODD, ODD, "gauge", [START + 1, START + 2], [1, 2])
    captures = [Capture(ODD, Reading("ok", [ODD], [series], [moved_to(profile, run.stacks)]), 0.1)]
    unit = Execution(ODD, ODD, folder, "failed", ODD, 1, START, START + 4, ODD, captures=captures)
    run.executions.append(unit)
    unit.task = ODD
    unit.stages = Stages(None, None, START + 1, None, START + 2, START + 3, START + 4)
    run.events.append(Event(START, "power.cap", {"percent": 50, "ok": False, "error": ODD}, ODD))
    (folder / "stdout").write_bytes(b"</pre></script>\x00\xff\x1b[0m\n")
    return run


def test_odd_text_stays_text_everywhere(show, plotly, tmp_path):
    finding = Finding("slow-host", "critical", ODD, ODD, (ODD,), ODD, (), ODD, ODD, None, ODD, ODD)
    page = show(odd_run(tmp_path), [finding])
    assert page.text_content("h1") == SHOWN
    assert page.title().startswith(SHOWN)
    assert frame_at(page, 2, 0.1)[0].endswith(SHOWN[10:])  # a long name is shortened
    assert keyed(page, "#top-functions")["__proto__"] == ["0 s", "2.00 s"]
    assert "</pre></script>\\x00\\xff" in page.inner_text("#logs")
    assert rows(page, ".slowest")[0][:2] == [SHOWN, SHOWN]

    page.click("text=Flame graph against its peers")
    assert page.locator("#choose-window option:checked").text_content() == SHOWN
    assert "search matches 2.00 s" in caption(page)
    page.click(".findings a[data-metric]")
    chart(page, SHOWN)
    assert chart(page, "tasks by slot").locator(".ytick").text_content().endswith(SHOWN[-9:])
    assert page.locator("img").count() == 0
    assert not set(page.text_content("main")) & {"\x1b", "\0", "\u202e", "\ufffd"}


def test_odd_text_stays_text_in_a_comparison_of_a_run_with_itself(open_page, tmp_path):
    run = odd_run(tmp_path)
    run.executions[-1].status = "ok"  # a failed run would not be compared
    write_comparison([compare_runs(run, run)], tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert caption(page).startswith(f"{SHOWN}: 6.00 s  ·  {SHOWN} (base): 6.00 s")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("status", ["ok", "failed", "interrupted", "running"])
def test_a_run_with_no_data_says_so(show, tmp_path, status):
    run = StoredRun("bare", tmp_path, START, status)
    run.hosts["a"] = HostRecord("a", "unreachable", "connection refused")
    page = show(run)
    assert page.inner_text(".about .badge") == status
    assert "a was not reached" in page.inner_text("#verdict")
    assert page.inner_text(".findings .evidence") == "a: connection refused"
    assert page.inner_text("#profile .empty") == "No stacks were sampled."
    assert (tmp_path / "report.html").stat().st_size < 200_000


def test_empty_and_damaged_profiles_sink_nothing_else(show):
    run = synthetic_run()
    unit_of(run, "node1").captures[0].reading = Reading("empty", profiles=[stacks([])])
    damaged = unit_of(run, "node2").captures[0].reading
    damaged.status, damaged.notes = "damaged", ["The file ends early."]
    page = show(run)
    assert rows(page, ".doubts") == [
        ["node1", "solver", "perf-record", "empty", ""],
        ["node2", "solver", "perf-record", "damaged", "The file ends early."],
    ]
    columns = page.locator(".matrix .place").all_inner_texts()
    assert columns == ["node1", "node2 (damaged)", "node3", "node4"]


def test_what_was_not_measured_is_a_gap_or_a_dash(show, plotly):
    run = synthetic_run(1)
    values = unit_of(run, "node1", None).captures[0].reading.series[0].values
    values[2:5] = [None, math.nan, math.inf]
    unit_of(run, "node1").captures[1].reading.scalars.append(Scalar("cycles", None, ""))
    page = show(run, [])
    gaps = chart(page, "cpu.busy").evaluate("plot => plot.data[0].y.filter(Number.isNaN).length")
    assert gaps == 3
    assert keyed(page, ".counters")["cycles"] == ["\N{EN DASH}"]


def test_a_recursion_thousands_deep_is_drawn(show, tmp_path):
    page = show(run_of(tmp_path, {"a": stacks([("app" + ";again" * 5000, 1)])}))
    assert frame_at(page, 5, 0.5)[0] == "again"
    assert keyed(page, "#top-functions")["again"] == ["1.00 s", "1.00 s"]
