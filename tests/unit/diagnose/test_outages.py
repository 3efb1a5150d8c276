"""MPI ranks that spin while a link between them delivers nothing."""

import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.model.wall_profiles import context_of
from tests.kinds_of_runs import BARRIER, WORK
from tests.synthetic import START
from tests.synthetic_waits import add, empty_run
from tests.unit.diagnose.fleets import calls, findings


def job(*links, seconds=2.0, spinning=1.0, after=1):
    """After a second's work, the first host of each link gets no answer from the second."""
    run, silences = empty_run(4), [(START + 1, START + 1 + seconds)]
    plans = [{WORK: 1}, {BARRIER: seconds * spinning, WORK: seconds * (1 - spinning)}]
    plans += [{WORK: 1}] * after
    for rank, host in enumerate(run.hosts):
        own = [calls(*link, silences=silences) for link in links if link[0] == host]
        add(run, host, "job", {"job": plans}, kind="mpi", rank=rank, context={"connections": own})
    return run


def test_of_one_link_both_ends_are_named():
    (found,) = findings(job(("node2", "node3")))
    assert found.text == (
        "job stalled from 1.00 s to 3.00 s: "
        "node3 acknowledged nothing that rank 1 sent it from node2"
    )
    assert (found.kind, found.cause, found.hosts) == ("stall", "network", ("node2", "node3"))
    assert found.culprit == "the link of node2 and node3"


def test_the_host_that_has_a_part_in_each_silent_link_is_named():
    (found,) = findings(job(("node2", "node3"), ("node3", "node2"), ("node4", "node2")))
    assert (found.hosts, found.culprit) == (("node2",), "the link of node2")
    assert found.evidence[1:] == ("Nor did node2 acknowledge what was sent from node4.",)


@pytest.mark.parametrize(("factor", "kinds"), [(0.95, []), (1.05, ["stall"])])
def test_it_must_last_and_hold_the_ranks_up(factor, kinds):
    for edge in (
        {"seconds": factor * limits.STALL_SECONDS},
        {"spinning": factor * limits.OUTAGE_SPINNING},
    ):
        assert [one.kind for one in findings(job(("node2", "node3"), **edge))] == kinds


def test_each_outage_is_judged_by_itself():
    run = job(("node2", "node3"))
    harmless = calls("node1", "node4", silences=[(START - 1.5, START + 1)])
    context_of(run.executions[0]).connections = [harmless]
    assert [one.hosts for one in findings(run)] == [("node2", "node3")]


def test_a_link_that_stays_down_is_the_cause_of_the_hang():
    run = job(("node2", "node3"), seconds=6, after=0)
    for rank in run.executions:
        rank.exit, rank.status = None, "timeout"
    (hang,) = findings(run, "hang", "stall")
    assert (hang.kind, hang.cause, hang.hosts) == ("hang", "network", ("node2", "node3"))


def test_a_long_collective_is_none_and_nor_is_a_silent_link_to_the_outside():
    assert findings(job()) == findings(job(("node2", "node9"))) == []
