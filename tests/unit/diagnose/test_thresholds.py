"""Each threshold decides something: a little below it and a little above, outcomes differ."""

import re
from pathlib import Path

import pytest

from fleetprof.analysis import thresholds
from tests.unit.diagnose import edges_of_hosts, edges_of_profiles, edges_of_time, edges_of_waits

EDGES = edges_of_waits.EDGES | edges_of_profiles.EDGES | edges_of_hosts.EDGES | edges_of_time.EDGES


def either_side(limit):
    """A count is enough once it is reached. Near 1, it is the distance from 1 that matters."""
    if isinstance(limit, int):
        return limit - 1, limit
    step = 0.04 * min(limit, abs(1 - limit) or 1)
    return limit - step, limit + step


@pytest.mark.parametrize("name", EDGES)
def test_on_either_side(name):
    scenario, *expected = EDGES[name]
    assert expected[0] != expected[1]
    assert [scenario(value) for value in either_side(getattr(thresholds, name))] == expected


def test_every_threshold_has_a_test():
    """Most for stalls, hangs, bottlenecks and imbalance are beside the tests of each kind."""
    others = " ".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    tested = {*EDGES, *re.findall(r"(?:\b(?:limits|thresholds)\.|\")([A-Z_]+)\b", others)}
    assert [name for name in vars(thresholds) if name.isupper() and name not in tested] == []
