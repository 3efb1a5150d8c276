import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.imbalance import imbalances
from fleetprof.model.context import Neighbour
from fleetprof.model.run import Window
from fleetprof.model.wall_profiles import context_of
from fleetprof.model.wall_time import Activity, Party
from tests.kinds_of_runs import ASLEEP, BARRIER, FILE_LOCK, WORK, reply_from
from tests.synthetic import START
from tests.synthetic_waits import add, empty_run, queued, runs
from tests.unit.diagnose.fleets import findings

ROTATING = [0, 1, 2] * 4


def in_steps(lasts, lead=0.6, wait=BARRIER, extra=WORK, shared=0.0, mpi=True):
    """In each half second the others wait for the share `lead`; for nobody where it is None."""
    run = empty_run(3)
    for rank, host in enumerate(run.hosts):
        plans = []
        for last in lasts:
            plan = {WORK: 0.5 * (1 - lead)}
            key = extra if last in (rank, None) else wait
            plan[key] = plan.get(key, 0) + 0.5 * lead
            plans.append({k: s * (1 - shared) for k, s in plan.items()} | {queued(): 0.5 * shared})
        add(run, host, "job", {"job": plans}, **{"kind": "mpi", "rank": rank} if mpi else {})
    return run


def in_rounds(lasts):
    run = empty_run(3)
    for number, last in enumerate(lasts):
        name = f"round-{number}"
        run.windows.append(Window(name, name, START, START + 2, is_round=True))
        for place, host in enumerate(run.hosts):
            add(run, host, "job", {"job": {WORK: 2 if place == last else 1}}, round=name)
    return run


def test_it_says_how_much_is_lost():
    (found,) = imbalances(in_steps(ROTATING))
    assert (
        found.text == "job loses 2.30 s of 5.75 s (40%) to a straggler that moves between 3 ranks"
    )
    assert (found.kind, found.cause, found.function) == ("imbalance", "cpu", "solve")
    assert found.hosts == ("node1", "node2", "node3")


def test_the_extra_work_is_named_where_all_queue_for_cores():
    (found,) = imbalances(in_steps(ROTATING, extra=runs("main;refine"), shared=0.7))
    assert (found.cause, found.function) == ("cpu", "refine")


def test_hosts_may_block_at_their_barrier_and_be_late_by_waiting():
    (found,) = imbalances(in_steps(ROTATING, wait=reply_from("node9"), extra=ASLEEP, mpi=False))
    assert (found.cause, found.function) == ("sleep", "back_off")


def test_without_waits_spinning_tells():
    run = in_steps(ROTATING)
    for execution in run.executions:
        execution.captures.pop()
    assert [one.cause for one in imbalances(run)] == ["unknown"]


def test_round_by_round():
    (found,) = imbalances(in_rounds([0, 1, 2, 0, 1, 2]))
    assert found.text.startswith("job loses 4.00 s of 12.0 s (33%)")
    assert list(imbalances(in_rounds([1] * 6))) == []


def test_hosts_that_do_not_wait_for_one_another_have_none():
    assert list(imbalances(in_steps(ROTATING, wait=ASLEEP, mpi=False))) == []
    run = in_steps(ROTATING, wait=reply_from("node9"), mpi=False)
    for execution in run.executions:
        execution.exit = None
    assert list(imbalances(run)) == []


def test_hosts_that_only_share_cores_have_none():
    assert list(imbalances(in_steps(ROTATING, wait=reply_from("node9"), extra=queued()))) == []


def with_turns(of_first, idle=0):
    rest = 40 - of_first - idle
    return in_steps([0] * of_first + [1 + n % 2 for n in range(rest)] + [None] * idle)


SIDES = {
    "STRAGGLER_LEAD": lambda x: in_steps(ROTATING, limits.STRAGGLER_LEAD * x),
    "STRAGGLING": lambda x: with_turns(0, round(40 - 40 * limits.STRAGGLING * x)),
    "ONE_STRAGGLER": lambda x: with_turns(round(40 * limits.ONE_STRAGGLER / x)),
    "STRAGGLER_MOVES": lambda x: in_steps(
        [n % 3 for n in range(limits.STRAGGLER_MOVES + (x > 1)) for _ in range(3)]
    ),
    "SHARED_CORES": lambda x: in_steps(ROTATING, 0.35, shared=limits.SHARED_CORES / x),
    "STRAGGLER_WORK": lambda x: in_steps(ROTATING, 1 - 1 / (limits.STRAGGLER_WORK * x), shared=0.5),
}


@pytest.mark.parametrize("name", SIDES)
def test_either_side_of_a_threshold(name):
    assert [len([*imbalances(SIDES[name](factor))]) for factor in (0.9, 1.1)] == [0, 1]


@pytest.mark.parametrize("cause", ["quota", "contention"])
def test_what_holds_up_each_host_in_turn_is_no_sharing_of_cores(cause):
    job = Party("xz", 9)
    held = Activity("queued", cause, holder=job if cause == "contention" else None, target="it"), ""
    run = in_steps([0] * 3 + [1] * 3 + [2] * 3, lead=0.85, extra=held)
    for one in run.executions:
        context_of(one).neighbours = [Neighbour(job, 1.0, START, START + 4)]
    (found,) = findings(run)
    assert (found.kind, found.cause) == ("imbalance", cause)
    assert "share the work" not in found.next_step


def test_it_does_not_hide_the_stall_of_another_app():
    run = in_steps(ROTATING, extra=FILE_LOCK)
    add(run, "node2", "db", {"db": [{WORK: 2}, {FILE_LOCK: 2}, {WORK: 2}]})
    assert {one.kind for one in findings(run)} >= {"imbalance", "stall"}
