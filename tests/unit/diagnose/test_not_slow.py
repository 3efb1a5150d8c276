"""No finding without a gap in an outcome, and none for a host that rightly does other work."""

import pytest

from tests.synthetic_waits import add, blocked, empty_run, queued, runs
from tests.unit.diagnose.fleets import (
    LOOKUP,
    NAPS,
    P99,
    PARSE,
    RATE,
    STORE,
    SYNCS,
    WORK,
    asks,
    blamed,
    findings,
    fleet,
    measured,
    pool,
    process,
    profiled,
    ranks,
    service,
    times,
    wired,
    without,
)

ALARMS = ("slow-host", "stall", "hang", "imbalance")


def test_a_busy_cpu_is_no_news():
    assert findings(fleet(WORK)) == []


def test_a_wait_that_all_hosts_have_makes_none_slow():
    assert blamed(fleet(WORK | {SYNCS: 3.0}, WORK | {SYNCS: 3.0})) == []


def test_another_account_with_the_same_outcome_is_not_slow():
    run = fleet({PARSE: 0.5, SYNCS: 1.5}, {PARSE: 0.5, NAPS: 1.5})
    assert blamed(measured(run, RATE, 1000, 1000)) == []


def test_more_cpu_time_is_nothing_where_there_was_time_to_spare():
    run = fleet({PARSE: 1.0, STORE: 0.3, NAPS: 0.7}, {PARSE: 0.3, STORE: 0.3, NAPS: 1.4})
    assert findings(run) == []
    run = without(run, "waits")  # nothing then says that it had
    assert [(one.kind, one.severity) for one in findings(run, "slow-host", "hosts-differ")] == [
        ("hosts-differ", "info")
    ]


def test_a_host_that_got_more_done_is_not_slow():
    run = fleet(WORK, times(WORK, 0.5) | {NAPS: 1.0})
    assert findings(measured(run, RATE, 2000, 1000), *ALARMS, "hosts-differ") == []


def test_one_fast_host_does_not_make_the_others_slow():
    assert blamed(fleet(times(WORK, 0.3), hosts=4)) == []


@pytest.mark.parametrize("has_clients", [True, False])
def test_a_primary_is_not_slower_than_its_replicas(has_clients):
    replicas = ("node1", "node3")
    apps = {(host, "db"): {runs("main;replay"): 0.4} for host in replicas}
    apps["node2", "db"] = {runs("main;execute"): 2.6, runs("main;send_log"): 0.8, SYNCS: 0.5}
    links = {(host, "db", "node2", "db"): {} for host in replicas}
    if has_clients:
        apps["node4", "load"] = {PARSE: 0.2, asks("node2"): 3.4} | {asks(h): 0.2 for h in replicas}
        links |= {("node4", "load", host, "db"): {} for host in (*replicas, "node2")}
    assert blamed(wired(apps, links)) == []


def test_a_server_that_takes_the_writes_is_not_slower_than_those_that_take_reads():
    writes = {"asked": 4000, "answered": 10}
    assert blamed(service({LOOKUP: 0.5, SYNCS: 3.0}, wait=3.0, link=writes)) == []


def test_a_hot_shard_is_not_slow():
    assert blamed(service({LOOKUP: 3.0}, wait=3.0, link={"requests": 6000})) == []


def test_a_coordinator_is_not_slower_than_its_workers():
    run = empty_run(4)
    for host in run.hosts:
        role = "planner" if host == "node2" else "worker"
        plan = {runs("main;merge_results"): 4.0} if host == "node2" else WORK
        add(run, host, "load", {process(role, 100): plan}, command=f"./{role}")
    assert blamed(run) == []


def test_equal_ranks_and_equal_hosts_of_a_pool():
    task = times(WORK, 0.1)
    assert findings(ranks(WORK)) == findings(pool(task, task)) == []


@pytest.mark.parametrize("seed", range(8))
def test_healthy_hosts_with_noise(seed):
    plan = WORK | {SYNCS: 0.3, queued(): 0.2, NAPS: 0.2}
    threads = {"load": plan, "timer": {blocked("sleep", "tick"): 2.6}}
    run = fleet(threads, threads, 2 + seed % 5, noise=0.05, seed=seed)
    assert findings(measured(run, P99, 5 + seed % 3 / 2, 5), *ALARMS, "hosts-differ") == []


def test_a_server_is_not_slow_whose_own_paced_client_kept_its_pace():
    hosts = ("node1", "node2", "node3")
    waits = {host: 1.2 if host == "node2" else 0.3 for host in hosts}
    apps = {(h, "db"): {SYNCS: waits[h]} for h in hosts}
    apps |= {(h, "load"): {PARSE: 0.1, asks(h): waits[h], NAPS: 2 - waits[h]} for h in hosts}
    assert findings(wired(apps, {(h, "load", h, "db"): {} for h in hosts}), "slow-host") == []


def test_the_workers_of_a_coordinating_rank_are_not_slow():
    run, barrier = empty_run(3), runs("main;MPI_Recv;opal_progress")
    for rank, work in enumerate((0.0, 2.3, 2.4)):
        plan = {PARSE: work, STORE: 0.01, barrier: 2.5 - work}
        add(run, f"node{rank + 1}", "farm", {"farm": plan}, kind="mpi", rank=rank)
    assert findings(run, "slow-host", "hosts-differ") == []


def test_work_that_moves_between_functions_and_costs_nothing():
    def three(odd, wall):
        usual = {"f": 2.0, "g": 8.0}
        return profiled(usual, odd, usual, walls=(9.0, wall, 11.0), awake=1.0)

    assert blamed(three({"f": 3.5, "g": 7.0}, 10.5)) == [("node2", "cpu")]
    assert findings(three({"f": 3.5, "g": 6.4}, 10.5)) == []
    assert blamed(three({"f": 3.5, "g": 7.0}, 8.5)) == []
    assert findings(three({"f": 3.5, "g": 6.6}, 12.0)) == []


def test_a_server_that_is_awaited_more_by_chance_and_works_no_longer():
    assert blamed(service({LOOKUP: 0.6}, 1.2)) == []
    assert blamed(service({LOOKUP: 1.2}, 1.2)) == [("node2", "cpu")]


@pytest.mark.parametrize(("apart", "slow"), [(0.0, [("node2", "cpu")]), (0.03, [])])
def test_a_share_must_stand_out_further_where_equal_hosts_differ_beyond_sampling(apart, slow):
    """Three runs of SQLite, of 320 samples each, that end together by chance."""
    usual = [{"step": 0.175 + n * apart, "seek": 0.24, "copy": 0.24 - n * apart} for n in (-1, 1)]
    odd = {"step": 0.26, "seek": 0.2, "copy": 0.19}
    run = profiled(usual[0], odd, usual[1], walls=1.3, samples=320, awake=1.0)
    assert blamed(run) == slow
