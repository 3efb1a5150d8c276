import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.hangs import hangs
from tests.kinds_of_runs import (
    ASLEEP,
    BARRIER,
    FILE_LOCK,
    FOR_WORK,
    MUTEX,
    PORT,
    STOPPED,
    WORK,
    add_server,
    mix,
    reply_from,
)
from tests.synthetic_waits import add, blocked, empty_run, queued, runs

LATE = {"status": "timeout", "cause": "timeout", "exit": 143}
LOOP = runs("main;find_slot")


def timed_out(*tails, mpi=False, **fields):
    """Each works for 2 s, and then does its tail for 4 s; one with None ends well instead."""
    run = empty_run(len(tails))
    for rank, (host, tail) in enumerate(zip(run.hosts, tails, strict=True)):
        tail = {tail: 4} if isinstance(tail, tuple) else tail
        how = (LATE if tail else {}) | ({"kind": "mpi", "rank": rank} if mpi else {}) | fields
        add(run, host, "job", {"job": [{WORK: 2}, *[tail] * bool(tail)]}, **how)
    return run


def blamed(run):
    return [(one.hosts, one.cause, one.function) for one in hangs(run)]


def test_sleeping_in_turns_is_a_hang_only_where_the_peers_have_finished():
    ticking = mix(4, 0.001, ASLEEP)
    assert blamed(alone(ticking)) == []
    assert blamed(timed_out(None, ticking, None)) == [(("node2",), "sleep", "back_off")]


def test_a_wait_for_a_lock_comes_before_its_holders_sleep():
    run = empty_run(1)
    add(run, "node1", "job", {"holder": {ASLEEP: 5.1}, "job": [{WORK: 1}, {FILE_LOCK: 4}]}, **LATE)
    assert blamed(run) == [(("node1",), "lock", "append_row")]


def test_the_rank_that_never_arrived():
    (found,) = hangs(timed_out(BARRIER, FILE_LOCK, BARRIER, mpi=True))
    assert (found.kind, found.host, found.rank) == ("hang", "node2", 1)
    assert (found.cause, found.function, found.culprit) == (
        "lock",
        "append_row",
        "rsync (pid 4410)",
    )
    assert (found.start, found.end) == pytest.approx((2, 6))
    assert found.text == (
        "rank 1 of job on node2 never arrived: in the last 1.80 s append_row waits 1.8 s for the "
        "lock on /data/log, held by rsync (pid 4410), while 2 other ranks wait in MPI_Barrier"
    )


@pytest.mark.parametrize(
    "waiting",
    [
        BARRIER,
        runs("main;wait_for_peers"),
        mix(4, 0.02, blocked("sleep", "main;sync")),
        reply_from("node9"),
    ],
)
@pytest.mark.parametrize(
    ("odd", "cause", "function"),
    [(ASLEEP, "sleep", "back_off"), (STOPPED, "stopped", None), (LOOP, "cpu", "find_slot")],
)
def test_the_odd_one_out_however_the_others_wait(waiting, odd, cause, function):
    assert blamed(timed_out(waiting, waiting, odd)) == [(("node3",), cause, function)]


def test_one_of_two_that_waits_for_the_other():
    run = timed_out(reply_from("node2"), MUTEX, context={"listening": [PORT]})
    assert blamed(run) == [(("node2",), "lock", "take_ticket")]


def test_a_rank_that_waits_for_a_message_that_nobody_sends():
    run = timed_out(BARRIER, BARRIER, runs("main;MPI_Recv"), mpi=True)
    assert blamed(run) == [(("node3",), "cpu", "MPI_Recv")]


def test_a_rank_that_left():
    (found,) = hangs(timed_out(BARRIER, None, BARRIER, mpi=True))
    assert (found.host, found.rank) == ("node2", 1)
    assert found.text.startswith("rank 1 of job on node2 never arrived: it ended at 2.00 s")


def test_those_that_are_stuck_alike_are_one_finding():
    assert blamed(timed_out(MUTEX, None, MUTEX)) == [(("node1", "node3"), "lock", "take_ticket")]


def test_a_deadlock_shows_its_sides():
    run = empty_run(1)
    waits = {"left": MUTEX, "right": blocked("lock", "main;refund"), "main": blocked("child")}
    add(run, "node1", "job", {name: [{WORK: 1}, {one: 4}] for name, one in waits.items()}, **LATE)
    (found,) = hangs(run)
    assert found.cause == "lock" and found.text.startswith("job on node1 hangs: ")
    assert "Thread right is waiting for a lock, in refund." in found.evidence


def test_a_command_that_waits_for_a_signal_that_never_comes():
    wait = blocked("lock", "main;next_item", is_idle=True)
    assert blamed(timed_out(wait)) == [(("node1",), "lock", "next_item")]


@pytest.mark.parametrize("server", [LATE, {}])
def test_clients_that_are_stuck_on_a_server_that_is_stuck(server):
    run = timed_out(reply_from("node1"), reply_from("node1"), WORK)
    add_server(run, "node1", [mix(2, 0.5, FOR_WORK), {STOPPED: 4}], **server)
    (found,) = hangs(run)
    assert (found.host, found.app, found.cause) == ("node1", "db", "stopped")


@pytest.mark.parametrize(
    "tails",
    [
        [WORK],
        [WORK] * 3,
        [LOOP] * 3,
        [WORK, None, None],
        [WORK, WORK, BARRIER],
        [{WORK: 2, BARRIER: 2}] * 3,
        [{WORK: 0.01, queued(): 4}],
    ],
    ids=["alone", "alike", "next-phase", "slow", "one-is-early", "talkative", "starved"],
)
def test_being_still_at_work_is_no_hang(tails):
    assert blamed(timed_out(*tails)) == []


def test_an_idle_service_and_a_run_without_a_timeout_have_none():
    run = empty_run(1)
    add_server(run, "node1", [{FOR_WORK: 5}], **LATE)
    add(run, "node1", "job", {"job": {MUTEX: 5}})
    assert blamed(run) == []


def test_a_busy_loop():
    assert blamed(timed_out(None, LOOP, None)) == [(("node2",), "cpu", "find_slot")]


@pytest.mark.parametrize(("status", "hosts"), [("ok", [("node2",)]), ("damaged", [])])
def test_without_waits_cpu_time_names_the_host_and_no_cause(status, hosts):
    run = timed_out(BARRIER, FILE_LOCK, BARRIER, mpi=True)
    for execution in run.executions:
        execution.captures.pop()
    run.executions[1].captures[0].reading.status = status
    found = [one for one in hangs(run) if "never arrived" in one.text]
    assert [(one.hosts, one.cause) for one in found] == [(one, "unknown") for one in hosts]


def alone(*plans):
    run = empty_run(1)
    add(run, "node1", "job", {"job": list(plans)}, **LATE)
    return run


def looping_beside(share):
    run = timed_out(LOOP, None)
    run.executions.pop()
    add(run, "node2", "job", {"job": {LOOP: 2 * share, WORK: 2 - 2 * share}})
    return run


def polling(cores):
    waiting = mix(4, cores, blocked("sleep", "main;sync"))
    return timed_out(waiting, waiting, {WORK: 2, LOOP: 2})


SIDES = {
    "HANG_TAIL": lambda x: alone(
        {WORK: 20 - 20 * limits.HANG_TAIL * x}, {MUTEX: 20 * limits.HANG_TAIL * x}
    ),
    "STUCK_CORES": lambda x: alone(mix(5, limits.STUCK_CORES / x, MUTEX)),
    "WAITING_CORES": lambda x: polling(limits.WAITING_CORES / x),
    "ONE_PLACE": lambda x: timed_out(
        None, {LOOP: 4 * limits.ONE_PLACE * x, WORK: 4 - 4 * limits.ONE_PLACE * x}
    ),
    "LOOP_IN_PEERS": lambda x: looping_beside(limits.LOOP_IN_PEERS / x),
    "LOOP_AT_FIRST": lambda x: alone(
        {LOOP: 2 * limits.LOOP_AT_FIRST / x, WORK: 2 - 2 * limits.LOOP_AT_FIRST / x}, {LOOP: 4}
    ),
}


@pytest.mark.parametrize("name", SIDES)
def test_either_side_of_a_threshold(name):
    assert [len(blamed(SIDES[name](factor))) for factor in (0.9, 1.1)] == [0, 1]
