"""A host that is slow enough to meet its timeout is still named, with its cause."""

import pytest

from fleetprof.analysis.diagnose import thresholds as limits
from tests.synthetic_waits import queued
from tests.unit.diagnose.fleets import SYNCS, WORK, blamed, findings, fleet, slow_host, times

QUOTA = queued("quota", "cpu.max of /batch")


def cut_off(odd, *hosts):
    run = fleet(odd)
    for one in run.executions:
        if one.host in (hosts or ["node2"]):
            one.status, one.cause, one.exit = "timeout", "timeout", 143
    return run


def test_its_time_is_a_lower_bound():
    run = cut_off(WORK | {QUOTA: 4.0})
    assert [one.kind for one in findings(run)] == ["app-timeout", "slow-host"]
    found = slow_host(run)
    assert found.text == (
        "node2 is slow (at least 3.0x): load waits 4.0 s for a core, throttled by cpu.max of /batch"
    )
    assert (found.cause, found.culprit, found.ratio) == ("quota", "cpu.max of /batch", None)


@pytest.mark.parametrize(("factor", "found"), [(0.95, []), (1.05, [("node2", "cpu")])])
def test_a_timeout_that_the_peers_barely_met_blames_nobody(factor, found):
    assert blamed(cut_off(times(WORK, factor * limits.UNEXPLAINED_GAP))) == found


def test_most_must_have_finished_the_same_command():
    assert blamed(cut_off(WORK | {QUOTA: 4.0}, "node2", "node3")) == []
    run = cut_off(WORK | {QUOTA: 4.0})
    run.executions[1].command = "./load --all"
    assert blamed(run) == []


def test_one_that_is_stuck_hangs():
    run = cut_off({"load": [WORK, {SYNCS: 4.0}]})
    assert [one.kind for one in findings(run)] == ["app-timeout", "hang"]
