from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import Capture, Execution, Window
from fleetprof.store.totals import total, totals


def series(kind, values, metric="m"):
    return Series(metric, "", kind, [1.0, 2.0, 5.0], values, 0.0)


def test_deltas_add_up_and_gauges_average_over_time():
    assert total(series("delta", [1, None, 6])) == 7
    assert total(series("gauge", [10, 20, 40])) == 30
    assert total(series("delta", [None] * 3)) is None


@given(st.floats(0, 5))
def test_two_spans_share_a_delta_between_them(edge):
    energy = series("delta", [1, 2, 6])
    parts = (total(energy, (-1, edge)), total(energy, (edge, 6)))
    assert sum(part or 0 for part in parts) == pytest.approx(9)


def test_a_ratio_comes_from_summed_counts_within_the_window():
    counts = [series("delta", [9, 1, 1], "cycles"), series("delta", [9, 4, 1], "instructions")]
    capture = Capture("perf-stat", Reading(series=[*counts, series("gauge", [1, 4, 1], "ipc")]))
    unit = Execution("n1", "app", Path())
    assert totals(unit, capture, Window("w", "w", 0, 2))[-1].value == 1.3
    assert totals(unit, capture, Window("late", "late", 8, 9)) == []
