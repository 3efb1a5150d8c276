"""A host that is slow enough to meet its timeout is still named, with its cause."""

import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.model.run import Window
from tests.synthetic import START
from tests.synthetic_waits import queued
from tests.unit.diagnose.fleets import (
    SYNCS,
    WORK,
    blamed,
    clients,
    findings,
    fleet,
    process,
    slow_host,
    times,
)

QUOTA = queued("quota", "cpu.max of /batch")


def cut_off(odd, *hosts):
    return timed_out(fleet(odd), *hosts)


def timed_out(run, *hosts):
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


def test_a_server_that_answers_the_others_in_time_is_not_blamed():
    assert blamed(timed_out(clients(6.0))) == [("node2", "peer")]


def test_no_more_is_made_of_a_timeout_than_of_a_late_end():
    assert blamed(cut_off(WORK | {queued(): 1.2})) == []
    run = cut_off({process("coordinator", 7): times(WORK, 3)})
    for one in run.executions:
        one.command = "[ $HOSTNAME = node2 ] && coordinator || load"
    assert blamed(run) == []


def test_a_warm_up_blames_nobody():
    run = cut_off(WORK | {QUOTA: 4.0})
    run.windows.append(Window("warm", "warm", START, START + 6, is_round=True, warmup=True))
    for one in run.executions:
        one.round = "warm"
    assert blamed(run) == []


def test_one_that_paused_once_has_stalled():
    run = cut_off({"load": [times(WORK, 0.5), {QUOTA: 5.0}, times(WORK, 0.45)]})
    assert [one.kind for one in findings(run)] == ["app-timeout", "stall"]
