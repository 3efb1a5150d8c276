"""Where the likeliest entry of an account would name the wrong thing, or nothing."""

import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.model.wall_time import Activity, Party
from tests.synthetic_waits import blocked, runs
from tests.unit.diagnose.fleets import (
    NAPS,
    PARSE,
    RATE,
    WORK,
    asks,
    blamed,
    fleet,
    measured,
    process,
    slow_host,
)


def beside(name):
    return Activity("queued", "contention", holder=Party(name, 9)), ""


@pytest.mark.parametrize(("rival", "culprit"), [("bzip2", "bzip2 (pid 9)"), ("nginx", None)])
def test_a_stranger_that_takes_the_place_of_the_usual_neighbour(rival, culprit):
    usual = {asks("node9"): 1.7, beside("nginx"): 1.3, PARSE: 1.0}
    odd = {asks("node9"): 2.0, beside(rival): 1.85, PARSE: 0.15}
    assert slow_host(measured(fleet(odd, usual), RATE, 170, 1000)).culprit == culprit


@pytest.mark.parametrize(("ran", "cause"), [(0.05, "sleep"), (0.2, "unknown")])
def test_a_timer_holds_work_back_only_if_less_was_run(ran, cause):
    run = fleet({NAPS: 4 - ran, PARSE: ran}, {NAPS: 3.8, PARSE: 0.2})
    assert blamed(measured(run, RATE, 400, 1600)) == [("node2", cause)]


@pytest.mark.parametrize(("factor", "cause"), [(0.95, "unknown"), (1.05, "sleep")])
def test_how_much_less_must_have_been_run(factor, cause):
    ran = 0.2 * 0.25 ** (factor * limits.LESS_TO_RUN)
    run = fleet({NAPS: 4 - ran, PARSE: ran}, {NAPS: 3.8, PARSE: 0.2})
    assert blamed(measured(run, RATE, 400, 1600)) == [("node2", cause)]


def test_a_lock_comes_before_the_sleep_of_its_holder():
    locked = blocked("lock", "main;update", call="epoll_wait", target="a table or row")
    odd = {"load": WORK | {locked: 2.0}, "other": {NAPS: 2.4}}
    run = fleet(odd | {"busy": {PARSE: 2.0}}, {"load": WORK, "busy": {PARSE: 2.0}})
    assert blamed(run) == [("node2", "lock")]


def test_an_extra_program_that_sleeps_is_named_beside_its_function():
    check = Party("licence", 78)
    run = fleet({"load": [WORK, {blocked("child", holder=check): 2.0}], process(*check): {NAPS: 2}})
    assert slow_host(run).text == "node2 is slow (2.0x): back_off sleeps 2.0 s, in licence"


@pytest.mark.parametrize(
    ("name", "culprit"), [("LOADRC", "LOADRC"), ("LOAD_OPTIONS", "LOAD_OPTIONS"), ("RACK", None)]
)
def test_a_variable_that_is_named_after_the_program(name, culprit):
    usual = {"programs": frozenset(["load"]), "other_variables": {"HOME": "1"}}
    odd = usual | {"other_variables": {"HOME": "1", name: "2"}}
    assert slow_host(fleet(WORK | {NAPS: 2.0}, context=usual, odd_context=odd)).culprit == culprit


def test_a_new_callee_is_named_where_the_peers_barely_run_its_caller():
    usual = {runs("main;execute;scan"): 0.01, PARSE: 1.0}
    more = {runs(f"main;execute;compile;pass_{n}"): 0.2 for n in range(40)}
    assert slow_host(fleet(usual | more, usual)).function == "compile"
