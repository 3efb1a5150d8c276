import errno
import os
import shutil
import sys
from pathlib import Path

import pytest

from fleetprof.errors import PartialError, UsageError
from fleetprof.model.profile_choice import overlap
from fleetprof.model.readings import Note, Reading, Scalar, Series
from fleetprof.model.run import Capture, Window
from fleetprof.report import publish as publishing
from fleetprof.report.page import write_report
from fleetprof.report.page.counters import scopes
from fleetprof.report.summary import summarise
from fleetprof.report.terminal import show_summary
from fleetprof.store.load import load_run
from tests.synthetic import START, synthetic_run, unit_of

STORED = Path(__file__).parents[1] / "stored"


def test_the_page_and_the_summary_agree_under_overhead():
    run = load_run(STORED / "format-1-overhead")
    assert {window.profiled for window in run.windows} == {True, False}
    app = summarise(run, (), (), None)["hosts"]["node1"]["apps"]["work"]
    shown = {row.metric: row.median for row in scopes(run)[0].tables[0].rows}
    assert shown["wall time"] == pytest.approx(app["seconds"], rel=1e-5)
    assert shown["speed"] == pytest.approx(app["metrics"]["speed"])


def test_the_largest_double_in_every_round_does_not_cost_the_report(tmp_path):
    run = load_run(STORED / "format-1-overhead")
    for execution in run.executions:
        execution.metrics = dict.fromkeys(execution.metrics, sys.float_info.max)
    app = summarise(run, (), (), None)["hosts"]["node1"]["apps"]["work"]
    assert app["metrics"]["speed"] is None and app["seconds"] > 0
    write_report(run, (), tmp_path / "report.html")


def test_any_collector_has_totals_and_levels_are_not_added_over_ranks():
    run = synthetic_run(1, ranks=2, profiled=False)
    for execution in run.executions[:2]:
        times = [START + 1, START + 2]
        series = [
            Series("energy", "J", "delta", times, [3, 4], START, {"zone": "gpu0"}),
            Series("temperature", "C", "gauge", times, [50, 70], START),
        ]
        scalars = [Scalar("kernels", 5, ""), Scalar("occupancy", 40, "%")]
        execution.captures.append(Capture("gpu", Reading(series=series, scalars=scalars)))
    app = summarise(run, (), (), None)["hosts"]["node1"]["apps"]["solver"]
    totals = {"energy.gpu0": 14, "temperature": 60, "kernels": 10, "occupancy": 40}
    assert app["collectors"]["gpu"]["totals"] == totals


def test_notes_of_one_topic_are_one_warning(capsys):
    run = synthetic_run(2)
    for host, lost in (("node1", 3), ("node2", 5)):
        note = Note(f"perf lost {lost} samples", "lower `frequency`.", "lost")
        unit_of(run, host).captures[0].reading.notes.append(note)
    show_summary(summarise(run, (), (), None))
    line = "node[1-2]: perf-record: perf lost 3 samples; lower `frequency`. (Figures of node1.)"
    assert line in capsys.readouterr().out


@pytest.mark.parametrize(
    ("window", "round", "recorded_for", "timed", "how"),
    [
        ("suite", None, None, True, "cut"),
        ("suite", None, None, False, None),
        ("suite", None, "suite/query", False, "whole"),
        ("suite", None, "suite2", True, None),
        ("round-1", "round-1", None, False, "whole"),
        ("round-1", "round-2", None, True, None),
        ("round-1", None, None, True, "cut"),
    ],
)
def test_how_a_recording_lies_in_a_window(window, round, recorded_for, timed, how):
    window = Window(window, window, 0, 1, is_round=window.startswith("round"))
    assert overlap(window, round, recorded_for, timed) == how


@pytest.mark.parametrize(
    ("error", "raised", "words"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), PartialError, "on device. Make room"),
        (OSError(errno.EACCES, "Permission denied", "x.csv"), PartialError, "x.csv: Permission"),
        (UsageError("The charts need plotly."), PartialError, r"^The charts need plotly\.$"),
        (KeyError("ours"), KeyError, "ours"),
    ],
)
def test_only_a_full_disk_asks_for_room(tmp_path, monkeypatch, error, raised, words):
    def fail(run):
        raise error

    monkeypatch.setattr(publishing, "write_extracts", fail)
    with pytest.raises(raised, match=words) as caught:
        publishing.publish(shutil.copytree(STORED / "format-1-app-timeout", tmp_path / "run"))
    assert ("Make room" in str(caught.value)) == ("Make room" in words)
