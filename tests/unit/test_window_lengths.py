"""Windows whose lengths hold fleetprof's own time, against those that timed their block."""

from pathlib import Path

import pytest

from fleetprof.analysis.compare import compare_runs
from fleetprof.analysis.compare.gate import gate
from fleetprof.errors import UsageError
from fleetprof.report.history import reading
from fleetprof.report.history.figures import _figures_of
from tests.synthetic import synthetic_harness


def harness(name, seconds, is_padded):
    run = synthetic_harness(name, {"query=q1": {None: seconds}, "query=q2": {None: 10}})
    for window in run.windows:
        window.is_padded = is_padded
    return run


@pytest.mark.parametrize(
    ("base", "run", "outcome"),
    [
        ((0.004, True), (0.004, False), "error"),
        ((0.004, False), (0.006, True), "error"),
        ((0.004, True), (0.004, True), "passed"),
        ((0.7, True), (0.7, False), "error"),
        ((0.8, True), (0.8, False), "passed"),
        ((0.8, True), (1.6, False), "failed"),
    ],
)
def test_short_windows_that_were_timed_in_two_ways_are_not_compared(base, run, outcome):
    result = compare_runs(harness("old", *base), harness("new", *run))
    judged = gate([result], 0.05)
    assert judged.outcome == outcome
    assert ("Record a new base" in judged.text) == (outcome == "error")
    assert sum(one.kind == "runtime" for one in result.changes) == 2 - (outcome == "error")


def test_slow_edges_on_the_other_side_raise_the_least_length():
    run = harness("new", 0.8, False)
    for window in run.windows:
        window.spans = {"node1": (window.start - 0.05, window.end + 0.05)}
    assert gate([compare_runs(harness("old", 0.8, True), run)], 0.05).outcome == "error"


@pytest.fixture
def history(monkeypatch):
    def read(before, after, window=None):
        monkeypatch.setattr("fleetprof.report.history.figures.read_manifest", lambda _: None)
        runs = [harness(str(n), *(before if n < 5 else after)) for n in range(10)]
        entries = [
            reading.Entry(run.folder, run.id, 0, None, None, "ok", _figures_of(run)["figures"])
            for run in runs
        ]
        monkeypatch.setattr(reading, "_entries", lambda *_: entries)
        return reading.read_history(Path(), None, None, window)

    return read


@pytest.mark.parametrize(
    ("before", "after", "steps"),
    [
        ((0.004, True), (0.002, False), 0),
        ((0.004, True), (1, True), 1),
        ((1, True), (2, False), 1),
    ],
)
def test_history_has_no_step_where_only_the_timing_changed(history, before, after, steps):
    found = history(before, after)
    assert (len(found.marks), len(found.tracks)) == (steps, 3 - steps)
    assert ("fleetprof's own time" in "".join(found.notes)) == (not steps)


def test_history_takes_the_windows_that_match(history):
    same = (1, False), (1, False)
    for glob in ("*q2", "query,query=q2", "window query,query=q2"):
        assert [one.title for one in history(*same, glob).tracks] == ["window query,query=q2"]
    assert len(history(*same, "query").tracks) == 2
    with pytest.raises(UsageError, match="There are query,query=q2"):
        history(*same, "q3")
