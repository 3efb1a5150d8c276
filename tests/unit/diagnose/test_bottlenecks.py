from dataclasses import replace

import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.bottlenecks import bottlenecks
from fleetprof.model.context import Neighbour
from fleetprof.model.run import Window
from fleetprof.model.wall_time import Activity, Party, Thread
from tests.kinds_of_runs import (
    ASLEEP,
    FILE_LOCK,
    FOR_WORK,
    FSYNC,
    MUTEX,
    WORK,
    add_server,
    mix,
    reply_from,
)
from tests.synthetic import START
from tests.synthetic_waits import add, blocked, empty_run, queued, runs

QUOTA = queued("quota", "cpu.max of /db")
HOG = Party("hog", 7)
BESIDE_HOG = Activity("queued", "contention", holder=HOG), ""


def of_hosts(*plans, **fields):
    run = empty_run(len(plans))
    for host, plan in zip(run.hosts, plans, strict=True):
        add(run, host, "job", {"job": plan}, **fields)
    return run


def served(plan, clients=1):
    run = empty_run(1 + clients)
    add_server(run, "node1", plan)
    for host in list(run.hosts)[1:]:
        add(run, host, "load", {"load": mix(4, 0.1, reply_from("node1"))})
    return run


def whole_hosts(*threads):
    run = empty_run(len(threads))
    for host, plans in zip(run.hosts, threads, strict=True):
        add(run, host, "all", plans)
    run.apps, run.executions = {}, [replace(one, app=None) for one in run.executions]
    return run


@pytest.mark.parametrize(
    ("wait", "severity", "cause", "culprit"),
    [
        (QUOTA, "warning", "quota", "cpu.max of /db"),
        (queued("affinity", "CPU 0"), "warning", "affinity", "CPU 0"),
        (BESIDE_HOG, "warning", "contention", "hog (pid 7)"),
        (blocked("memory", target="/data/index"), "warning", "memory", "/data/index"),
        (FILE_LOCK, "warning", "lock", "rsync (pid 4410)"),
        (MUTEX, "info", "lock", None),
        (FSYNC, "info", "disk", "/data/wal"),
        (reply_from("node9"), "info", "peer", "10.0.0.9:6379"),
    ],
)
def test_a_limit_is_named_even_where_most_time_goes_to_running(wait, severity, cause, culprit):
    (found,) = bottlenecks(of_hosts(mix(4, 0.6, wait)))
    assert (found.kind, found.host, found.app) == ("bottleneck", "node1", "job")
    assert (found.severity, found.cause, found.culprit) == (severity, cause, culprit)
    assert found.text.startswith("job on node1 is limited by ")


def test_garbage_collection_is_a_limit():
    (found,) = bottlenecks(of_hosts({runs("main;runtime.gcDrain"): 3, WORK: 1}))
    assert found.cause == "gc"


@pytest.mark.parametrize(
    "plan", [{WORK: 4}, {ASLEEP: 4}, {FOR_WORK: 4}, {blocked("child"): 4}, mix(4, 0.5, queued())]
)
def test_what_the_account_already_says_is_no_finding(plan):
    assert list(bottlenecks(of_hosts(plan))) == []


def test_the_runs_own_apps_may_share_a_host():
    context = {"neighbours": [Neighbour(HOG, 2.0, 0.0, 4.0, is_ours=True)]}
    assert list(bottlenecks(of_hosts(mix(4, 0.5, BESIDE_HOG), context=context))) == []


@pytest.mark.parametrize("clients", [1, 3])
def test_a_chain_has_one_finding_and_it_is_the_servers(clients):
    (found,) = bottlenecks(served({WORK: 4}, clients))
    assert (found.host, found.app, found.cause, found.function) == ("node1", "db", "cpu", "solve")
    assert found.text == (
        "load is limited by db on node1: its thread db is busy for 100% of the time, "
        "most of all in solve"
    )
    (found,) = bottlenecks(served(mix(4, 0.2, FSYNC), clients))
    assert found.text.startswith("load is limited by db on node1: commit waits 3.2 s for /data/wal")


def test_a_server_that_shares_its_core_still_has_no_time_to_spare():
    (found,) = bottlenecks(served(mix(4, 0.4, queued())))
    assert found.cause == "cpu" and "its thread db is busy for 100%" in found.text


def test_an_idle_server_limits_nobody():
    assert list(bottlenecks(served(mix(4, 0.1, FOR_WORK)))) == []
    assert list(bottlenecks(served({WORK: 0.6, FSYNC: 0.8, FOR_WORK: 2.6}))) == []


def test_hosts_with_peers_get_only_a_limit_from_outside_that_all_have():
    held = mix(4, 0.5, QUOTA)
    assert [one.hosts for one in bottlenecks(of_hosts(held, held))] == [("node1", "node2")]
    assert list(bottlenecks(of_hosts(held, {WORK: 4}))) == []
    assert list(bottlenecks(of_hosts(*[mix(4, 0.2, FSYNC)] * 2))) == []


def test_a_servers_seconds_are_those_of_one_round():
    run = empty_run(2)
    add_server(run, "node1", {WORK: 1.5, queued(): 1.7, FOR_WORK: 0.8})
    add(run, "node2", "load", {"load": mix(4, 0.6, reply_from("node1"))})
    run.windows = [Window(id, id, START, START + 4, is_round=True) for id in "abc"]
    run.executions = [replace(one, round=id) for id in "abc" for one in run.executions]
    (found,) = bottlenecks(run)
    assert found.text == "load is limited by db on node1: solve runs for 1.5 s"


def test_what_keeps_whole_hosts_busy():
    redis, cron = Thread(812, 812, "redis", "redis"), Thread(9, 9, "cron", "cron")
    busy = {redis: mix(4, 0.9, FOR_WORK), cron: {runs("main;parse"): 3, ASLEEP: 1}}
    (found,) = bottlenecks(whole_hosts(busy, {cron: {ASLEEP: 4}}))
    assert found.text == "node1 is kept busy by redis (pid 812): in 4.00 s, solve runs for 3.6 s"
    assert (found.cause, found.culprit, found.function) == ("cpu", "redis (pid 812)", "solve")
    assert [one.hosts for one in bottlenecks(whole_hosts(busy, busy))] == [("node1", "node2")]


def lone_server(busy):
    run = empty_run(1)
    add_server(run, "node1", mix(4, busy, FOR_WORK))
    return run


SIDES = {
    "LIMIT_SECONDS": lambda x: of_hosts({QUOTA: limits.LIMIT_SECONDS * x}),
    "LIMIT_SHARE": lambda x: of_hosts(mix(4, 1 - limits.LIMIT_SHARE * x, QUOTA)),
    "SATURATED": lambda x: lone_server(limits.SATURATED * x),
    "BUSY_CORES": lambda x: whole_hosts({"a": mix(4, limits.BUSY_CORES * x, ASLEEP)}),
}


@pytest.mark.parametrize("name", SIDES)
def test_either_side_of_a_threshold(name):
    assert [len([*bottlenecks(SIDES[name](factor))]) for factor in (0.9, 1.1)] == [0, 1]


@pytest.mark.parametrize(("runs_for", "waits_for"), [(1.0, 0.5), (0.5, 1.0), (1.5, 0.0)])
def test_paging_counts_whether_it_runs_or_waits(runs_for, waits_for):
    paging = {runs("main;scan;filemap_fault"): runs_for, blocked("memory"): waits_for}
    assert [one.cause for one in bottlenecks(of_hosts({WORK: 2.5} | paging))] == ["memory"]


@pytest.mark.parametrize(
    ("tuning", "culprit"),
    [
        ({"GOMEMLIMIT": "12MiB", "TZ": "UTC"}, "GOMEMLIMIT"),
        ({"JAVA_TOOL_OPTIONS": "-Xmx32m"}, "JAVA_TOOL_OPTIONS"),
        ({"JAVA_TOOL_OPTIONS": "-ea"}, None),
        ({"GOMEMLIMIT": "12MiB", "GOGC": "50"}, None),
    ],
)
def test_the_one_variable_that_tunes_a_busy_collector_is_named(tuning, culprit):
    plan = {WORK: 1, runs("runtime.gcBgMarkWorker"): 3}
    (found,) = bottlenecks(of_hosts(plan, context={"tuning": tuning}))
    assert (found.cause, found.culprit) == ("gc", culprit)
