"""A number with a hole, or an estimated one, is shown as that in every output."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from fleetprof.analysis.compare import compare_runs
from fleetprof.analysis.rules import find
from fleetprof.exports import WRITERS, export
from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import Capture, Window
from fleetprof.model.selection import Selection
from fleetprof.report.page import counters
from fleetprof.report.publish import summary_so_far
from fleetprof.report.summary import summarise
from fleetprof.report.terminal import show_summary
from fleetprof.store.gaps import note_gaps
from fleetprof.store.tables import write_tables
from fleetprof.store.totals import totals
from tests.queries import run_query
from tests.synthetic import START, synthetic_pool, synthetic_run, unit_of


def energy(values, **how):
    times = [START + n + 1 for n in range(len(values))]
    return Capture(
        "rapl", Reading(series=[Series("energy", "J", "delta", times, values, START)], **how)
    )


def run_with(capture, tmp_path, run_id="run"):
    run = synthetic_run(2, run_id=run_id)
    run.folder = tmp_path / run_id
    unit_of(run, "node1", None).captures.append(capture)
    note_gaps(run)
    return run


@pytest.mark.parametrize(
    ("capture", "span", "expected"),
    [
        (energy([10, 10, 10]), None, (30, "exact")),
        (energy([10, None, 10]), None, (20, "partial")),
        (energy([10, None, 10], silent_when_idle=True), None, (20, "exact")),
        (energy([10, 10, 10], estimated={"energy"}), None, (30, "estimated")),
        (energy([10, 10, 10], status="damaged"), None, (30, "partial")),
        (energy([10, None, 10]), (2, 3), (10, "exact")),
        (energy([10, None, 10]), (1, 3), (10, "partial")),
        (energy([10, 10, 10]), (0.5, 2), (15, "estimated")),
    ],
)
def test_a_total_knows_how_good_it_is(capture, span, expected):
    window = span and Window("w", "w", START + span[0], START + span[1])
    [total] = totals(unit_of(synthetic_run(1), "node1"), capture, window)
    assert (total.value, total.quality) == expected


def test_a_hole_shows_in_every_output(tmp_path, capsys):
    run = run_with(energy([10, 10, None, 10]), tmp_path)
    summary = summarise(run, [], [], None)
    rapl = summary["hosts"]["node1"]["collectors"]["rapl"]
    assert (rapl["totals"], rapl["inexact"]) == ({"energy": 30}, {"energy": "partial"})
    show_summary(summary)
    printed = capsys.readouterr().out
    assert "30 J (partial)" in printed and "an interval is missing from energy" in printed
    [row] = [row for row in counters.scopes(run)[0].tables[-1].rows if row.metric == "energy"]
    assert (row.cells[0].mark, row.median) == ("partial", None)
    write_tables(run)
    sql = "SELECT value, quality FROM scalars WHERE metric = 'energy'"
    assert run_query([run.folder], sql)[1] == [[30, "partial"]]
    comparison = compare_runs(run_with(energy([10] * 4), tmp_path, "base"), run)
    assert "energy" not in [change.name for change in comparison.changes]
    assert "Left out where a part of it was not measured: energy." in comparison.notes


@pytest.mark.parametrize("format", WRITERS)
def test_every_export_names_a_lost_host(tmp_path, format):
    run = run_with(energy([1]), tmp_path)
    run.hosts["node2"].status = "lost"
    path, said = tmp_path / "out.x", "node2: it was lost or not reached."
    assert said in export(Selection(run), format, path)
    if format not in ("folded", "csv"):  # these have no place for it
        data = path.read_bytes()
        assert said.encode() in (gzip.decompress(data) if format == "pprof" else data)
    assert export(Selection(run, host="node1"), format, path) == []


def test_a_counter_ends_at_a_gap_in_json_too(tmp_path):
    export(Selection(run_with(energy([1, None, 3]), tmp_path)), "perfetto", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [one["args"]["J"] for one in events if one["name"] == "energy"] == [1, "NaN", 3, "NaN"]


def test_a_round_without_a_figure_does_not_pull_the_mean_down():
    run = synthetic_run(1, rounds=2)
    first, second = (one for one in run.executions if one.app)
    first.captures.append(energy([10]))
    second.captures.append(Capture("rapl", Reading("failed")))
    rapl = summarise(run, [], [], None)["hosts"]["node1"]["apps"]["solver"]["collectors"]["rapl"]
    assert (rapl["totals"], rapl["inexact"]) == ({"energy": 10}, {"energy": "partial"})


@pytest.mark.parametrize(("recorded", "total"), [(3, None), (8, 80)])
def test_a_pools_totals_are_of_all_its_tasks_or_none(recorded, total):
    run = synthetic_pool(1, 8)
    for n, task in enumerate(run.executions):
        task.cpu_seconds, task.captures = 0.5, [energy([10])] * (n < recorded)
    note_gaps(run)
    app = summarise(run, [], [], None)["hosts"]["node1"]["apps"]["sweep"]
    assert (app["cpu_seconds"], app["collectors"]["rapl"]["totals"]) == (4, {"energy": total})
    assert ("3 of 8" in str(app["collectors"]["rapl"]["notes"])) == (total is None)


def blamed(run):
    return [finding.host for finding in find(run) if finding.kind == "slow-host"]


def test_ranks_that_were_stopped_at_different_times_blame_nobody():
    run = synthetic_run(4, ranks=1, slow={"node3": {"*": 2}})
    assert blamed(run) == ["node3"]
    for rank in (one for one in run.executions if one.app):
        rank.status, rank.exit = "killed", None
    assert blamed(run) == []


def test_a_service_that_could_not_be_stopped_in_time_is_not_slow():
    run = synthetic_run(4, slow={"node3": {"*": 2}})
    run.hosts["node3"].lost_at = START + 1
    assert blamed(run) == ["node3"]  # it ended by itself, so its time is its own
    unit_of(run, "node3").exit = None
    assert blamed(run) == []


def test_a_host_that_was_lost_and_then_timed_out_is_still_said_to_be_lost(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "stored/format-1-run-timeout", tmp_path / "r"
    )
    log = folder / "controller.jsonl"
    lines = log.read_text().splitlines()
    time = next(one["t"] for one in map(json.loads, lines) if one.get("phase") == "measure")
    lost = {"t": time, "e": "trouble", "host": "node1", "text": "no answer", "lost": True}
    log.write_text("\n".join([json.dumps(lost), *lines]))
    summary = summary_so_far(folder)
    assert (summary["status"], summary["exit"]) == ("partial", 4)
    said = " ".join(summary["warnings"])
    assert "node1: it was lost" in said and "timeout" not in said
