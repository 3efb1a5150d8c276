"""Where a system call misleads, the stack tells what a thread waits for."""

import pytest

from fleetprof.formats.known_waits import by_stack
from fleetprof.model.wall_profiles import wall_times
from tests.synthetic_waits import add, blocked, empty_run, runs


@pytest.mark.parametrize(
    ("doing", "cause", "target"),
    [
        (blocked("peer", "update;ProcSleep;epoll_wait", is_idle=True), "lock", "a table or row"),
        (blocked("lock", "work;take_gil;futex", is_idle=True), "lock", "the GIL"),
        (blocked("lock", "retry;JVM_Sleep;futex", is_idle=True), "sleep", None),
        (blocked("disk", "update;LockAcquire;read", target="/data/t"), "disk", "/data/t"),
        (blocked("peer", "update;query", target="db:5432"), "peer", "db:5432"),
    ],
)
def test_the_cause_is_that_which_the_stack_shows(doing, cause, target):
    execution = add(empty_run(1), "node1", "db", {"db": {doing: 0.2, runs("take_gil"): 0.1}})
    (wall,) = map(by_stack, wall_times([execution]))
    waits, running = (wall.activities[one] for one in wall.activity)
    assert (waits.cause, waits.target, waits.is_idle) == (cause, target, False)
    assert running.cause == "cpu" and wall.seconds.tolist() == [0.2, 0.1]
