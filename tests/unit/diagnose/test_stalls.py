from dataclasses import replace

import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.stalls import stalls
from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import Capture, Execution
from fleetprof.model.wall_time import Activity, Party, Thread
from tests.kinds_of_runs import (
    ASLEEP,
    BARRIER,
    FILE_LOCK,
    FOR_WORK,
    FSYNC,
    MUTEX,
    STOPPED,
    WORK,
    add_server,
    mix,
    reply_from,
)
from tests.synthetic import START
from tests.synthetic_waits import add, blocked, empty_run, queued, runs
from tests.unit.diagnose.fleets import findings

QUOTA = queued("quota", "cpu.max of /db")
HOG = Activity("queued", "contention", holder=Party("hog", 7)), ""


def paused(pause, work=None):
    return [work or {WORK: 2}, pause, work or {WORK: 2}]


def of_hosts(*plans, **fields):
    run = empty_run(len(plans))
    for host, plan in zip(run.hosts, plans, strict=True):
        add(run, host, "job", {"job": plan}, **fields)
    return run


def causes(run):
    return [(one.host, one.cause) for one in stalls(run)]


@pytest.mark.parametrize(
    ("wait", "cause", "culprit", "function"),
    [
        (STOPPED, "stopped", "SIGSTOP", None),
        (FILE_LOCK, "lock", "rsync (pid 4410)", "append_row"),
        (MUTEX, "lock", None, "take_ticket"),
        (QUOTA, "quota", "cpu.max of /db", None),
        (HOG, "contention", "hog (pid 7)", None),
        (blocked("gc"), "gc", None, None),
    ],
)
def test_one_host_is_enough(wait, cause, culprit, function):
    (found,) = stalls(of_hosts(paused({wait: 1.5})))
    assert (found.kind, found.host, found.app) == ("stall", "node1", "job")
    assert (found.cause, found.culprit, found.function) == (cause, culprit, function)
    assert (found.start, found.end) == pytest.approx((2.0, 3.5), abs=0.01)
    assert found.text.startswith("job on node1 stalled from 2.00 s to 3.50 s: ")


def test_its_ends_are_found_within_their_slices():
    plan = [{WORK: 2}, mix(0.25, 0.4, FILE_LOCK), {FILE_LOCK: 1}, mix(0.25, 0.8, FILE_LOCK)]
    (found,) = stalls(of_hosts([*plan, {WORK: 2}]))
    assert (found.start, found.end) == pytest.approx((2.1, 3.3), abs=0.01)


def test_many_threads_do_not_make_it_longer():
    run = empty_run(1)
    add(run, "node1", "job", {f"worker{n}": paused({MUTEX: 1.5}) for n in range(8)})
    assert next(stalls(run)).text.endswith("take_ticket waits 1.5 s for a lock")


def test_it_may_be_most_of_the_run():
    assert causes(of_hosts(paused({FILE_LOCK: 9}, {WORK: 0.75}))) == [("node1", "lock")]


def test_a_burst_at_start_up_does_not_hide_it():
    steady = mix(3, 0.1, FOR_WORK)
    assert causes(of_hosts([{WORK: 2}, *paused({FILE_LOCK: 1.5}, steady)])) == [("node1", "lock")]


@pytest.mark.parametrize(
    "plan",
    [
        [{WORK: 5}],
        [{ASLEEP: 5}],
        [{FSYNC: 2}, {WORK: 2}, {FSYNC: 2}],
        paused({ASLEEP: 2}),
        paused({blocked("child"): 2}),
        paused({FOR_WORK: 2}),
        paused({FSYNC: 2}),
        paused({queued(): 2}),
        paused({reply_from("node9"): 2}),
    ],
    ids=[
        "steady",
        "idle",
        "start-and-end",
        "sleep",
        "child",
        "no-clients",
        "fsync",
        "loaded",
        "request",
    ],
)
def test_a_phase_is_no_stall(plan):
    assert causes(of_hosts(plan)) == causes(of_hosts(plan, plan, plan)) == []


def test_the_steps_of_a_script_are_no_stall():
    run = empty_run(1)
    first, second = Thread(1, 1, "load", "load"), Thread(2, 2, "query", "query")
    plans = {first: [{WORK: 2}, {MUTEX: 2}], second: [{FOR_WORK: 4}, {WORK: 2}]}
    add(run, "node1", "job", plans)
    assert causes(run) == []


def test_hosts_that_take_turns_at_a_lock_do_not_stall_but_frozen_ones_do():
    assert causes(of_hosts(*[paused({FILE_LOCK: 2})] * 3)) == []
    assert causes(of_hosts(*[paused({HOG: 2})] * 3)) == []
    (found,) = stalls(of_hosts(*[paused({STOPPED: 2})] * 3))
    assert found.hosts == ("node1", "node2", "node3")


def test_ranks_have_their_roles():
    run = empty_run(3)
    for rank, host in enumerate(run.hosts):
        plan = paused({BARRIER if rank else FSYNC: 2})
        add(run, host, "job", {"job": plan}, kind="mpi", rank=rank)
    assert causes(run) == []


def test_a_wait_for_a_member_that_is_at_work_is_no_stall():
    talking = mix(2, 0.5, reply_from("node2"))
    run = of_hosts(
        paused({reply_from("node2"): 2}, talking), [{WORK: 6}], context={"listening": [6379]}
    )
    assert causes(run) == []


def with_clients(server, clients=2):
    run = empty_run(1 + clients)
    add_server(run, "node1", server)
    reply = reply_from("node1")
    for host in list(run.hosts)[1:]:
        add(run, host, "load", {"load": paused({reply: 2}, mix(2, 0.2, reply))})
    return run


@pytest.mark.parametrize(
    ("wait", "cause"), [(STOPPED, "stopped"), (ASLEEP, "sleep"), (FSYNC, "disk")]
)
def test_clients_are_evidence_of_their_servers_stall(wait, cause):
    (found,) = stalls(with_clients(paused({wait: 2}, mix(2, 0.5, FOR_WORK))))
    assert (found.host, found.app, found.cause) == ("node1", "db", cause)
    assert "load on node[2-3] waited for it." in found.evidence


def test_a_client_that_hardly_waited_before_is_evidence_too():
    run = with_clients(paused({ASLEEP: 2}, mix(2, 0.5, FOR_WORK)), clients=0)
    add(run, "node1", "load", {"load": paused({reply_from("node1"): 2}, mix(2, 0.2, ASLEEP))})
    assert [(one.app, one.cause) for one in stalls(run)] == [("db", "sleep")]


def test_a_server_that_is_busy_with_something_else_is_blamed():
    (found,) = stalls(with_clients(paused({runs("main;list_keys"): 2}, mix(2, 0.5, FOR_WORK))))
    assert (found.host, found.app, found.function) == ("node1", "db", "list_keys")
    assert "waiting for db on node1" in found.text


def test_a_peer_outside_the_run_is_the_culprit():
    reply = reply_from("node9")
    (found,) = stalls(of_hosts(paused({reply: 2}, mix(2, 0.2, reply))))
    assert (found.host, found.cause, found.culprit) == ("node1", "peer", "10.0.0.9:6379")


def test_what_lasts_to_a_timeout_is_left_to_the_hang():
    assert causes(of_hosts([{WORK: 2}, {STOPPED: 2}], status="timeout")) == []
    assert causes(of_hosts([{WORK: 2}, {STOPPED: 2}])) == [("node1", "stopped")]


def test_a_lost_host_and_a_restart_are_left_out():
    run = of_hosts(paused({FILE_LOCK: 2}), restarts=[(START + 2.5, START + 3)])
    assert causes(run) == []
    run = of_hosts(paused({STOPPED: 2}), [{WORK: 4}])
    run.hosts["node1"].status = "lost"
    assert causes(run) == []


def test_a_whole_host_stalls_but_not_by_a_job_that_was_suspended_before():
    for plan, expected in ((paused({STOPPED: 2}), ["node1 stalled"]), ([{STOPPED: 6}], [])):
        run = of_hosts(plan)
        run.apps, run.executions = {}, [replace(run.executions[0], app=None)]
        assert [one.text[:13] for one in stalls(run)] == expected


def with_disk(rate):
    run = of_hosts(paused({FSYNC: 2}, mix(2, 0.5, FSYNC)))
    times = [START + 2, START + 4, START + 6]
    series = Series("disk.write", "B/s", "gauge", times, [0, rate, 0], START)
    host = Execution(
        "node1", None, run.folder, captures=[Capture("system", Reading(series=[series]))]
    )
    run.executions.append(host)
    return run


def beside_peers(asleep):
    return of_hosts(paused({ASLEEP: 2}), *[[mix(6, 1 - asleep / 6, ASLEEP)]] * 2)


def in_turns(times):
    return of_hosts([{WORK: 1}, *[{MUTEX: 1}, {WORK: 1}] * times])


SIDES = {
    "STALL_PACE": lambda x: of_hosts(paused(mix(2, limits.STALL_PACE / x, QUOTA))),
    "STANDSTILL_PACE": lambda x: of_hosts(
        paused(mix(2, 0.5 * limits.STANDSTILL_PACE / x, FSYNC), mix(2, 0.5, FSYNC))
    ),
    "STALL_SECONDS": lambda x: of_hosts(paused({FILE_LOCK: limits.STALL_SECONDS * x})),
    "STALL_SHARE": lambda x: of_hosts(paused({MUTEX: 200 * limits.STALL_SHARE * x}, {WORK: 99})),
    "STOP_SECONDS": lambda x: of_hosts(paused({STOPPED: limits.STOP_SECONDS * x})),
    "STOPPED": lambda x: of_hosts(paused(mix(2, 1 - limits.STOPPED * x, STOPPED))),
    "USUAL_WAIT": lambda x: of_hosts(paused({FSYNC: 2}, mix(2, 1 - limits.USUAL_WAIT * x, FSYNC))),
    "RHYTHM": lambda x: in_turns(limits.RHYTHM - (x > 1)),
    "PEERS_PAUSE": lambda x: beside_peers(2 * limits.PEERS_PAUSE / x),
    "DISK_AT_WORK": lambda x: with_disk(limits.DISK_AT_WORK / x),
}


@pytest.mark.parametrize("name", SIDES)
def test_either_side_of_a_threshold(name):
    assert [len(causes(SIDES[name](factor))) for factor in (0.9, 1.1)] == [0, 1]


@pytest.mark.parametrize(("factor", "severity"), [(0.9, "warning"), (1.1, "critical")])
def test_a_long_stall_is_critical(factor, severity):
    work = {WORK: (1 / (limits.GRAVE_STALL * factor) - 1) / 2}
    assert next(stalls(of_hosts(paused({STOPPED: 1}, work)))).severity == severity


@pytest.mark.parametrize(("factor", "kind"), [(0.9, "slow-host"), (1.1, "stall")])
def test_a_host_that_lost_its_time_in_one_pause_is_not_slow(factor, kind):
    besides = 3 / (factor * limits.ONE_STALL) - 3
    odd = [{WORK: 2}, {FILE_LOCK: 3}, {WORK: 2, FILE_LOCK: besides}]
    (found,) = findings(of_hosts({WORK: 4}, odd, {WORK: 4}))
    assert (found.kind, found.host, found.cause) == (kind, "node2", "lock")
    assert found.start == pytest.approx(2, abs=0.1)


def test_another_apps_stall_does_not_hide_a_slow_host():
    run = of_hosts({WORK: 4}, {WORK: 4, FILE_LOCK: 3}, {WORK: 4})
    add(run, "node2", "db", {"db": paused({FILE_LOCK: 3})})
    assert (findings(run)[0].kind, findings(run)[0].app) == ("slow-host", "job")
