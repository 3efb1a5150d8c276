"""The scheduler alone, under seeded random orders of events, failures and lost hosts."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from fleetprof.errors import UsageError
from fleetprof.run import schedule
from tests.unit.schedule.simulation import Cluster, planner_for

SEEDS = range(40)
HOSTS = "hosts: node[1-3]\nskip_unreachable: true\n"
APPS = {
    "plain": "{a: work, b: work}",
    "service": """{
        make: {hosts: node1, run: work},
        db: {hosts: "node[1-2]", run: serve, ready: {port: 1}, after: make},
        load: {run: work, after: db},
        sum: {hosts: node3, run: work, after: load}}""",
    "attached": "{db: {attach: {name: db}}, load: {run: work, after: db}}",
    "mpi": "{job: {run: work, mpi: {ranks_per_host: 2}}}",
    "dvm": "{job: {run: work, mpi: {launcher: prrte}}}",
    "pool": "{tasks: {run: work, pool: {count: 12, slots: 2, retries: 1}}}",
    "pool of ranks": "{tasks: {run: work, pool: {count: 5, ranks: 2, retries: 1}}}",
    "pool in a dvm": "{tasks: {run: work, pool: {count: 4, ranks: 2, launcher: prrte}}}",
}


@pytest.fixture
def clusters(tmp_path):
    def make(kind, more="", failing=0.0, losing=0.0, seeds=SEEDS, **flags):
        apps = " ".join(APPS.get(kind, kind).split())
        planner = planner_for(tmp_path, f"{HOSTS}{more}\napps: {apps}", **flags)
        return (Cluster(planner, seed, failing, losing) for seed in seeds)

    return make


@pytest.mark.parametrize("kind", APPS)
def test_any_order_of_events_gives_the_same_work(clusters, kind):
    done = set()
    for cluster in clusters(kind, repeat="2", seeds=range(10)):
        assert cluster.play().status == "ok"
        assert [one["phase"] for one in cluster.log["phase"]] == ["measure", "finish"]
        assert [one["id"] for one in cluster.log["round"]] == ["repeat-1", "repeat-2"]
        done.add(tuple(sorted(one.id for _, one in cluster.started)))
    assert len(done) == 1
    assert any("repeat-2" in id for id in done.pop())


@pytest.mark.parametrize("kind", APPS)
def test_it_comes_to_an_end_whatever_fails_or_is_lost(clusters, kind):
    """The simulation also refuses work for a lost host, a second launch, and a bad command."""
    troubled = 0
    for cluster in clusters(kind, repeat="2", failing=0.05, losing=0.002):
        verdict = cluster.play()
        troubled += bool(cluster.lost)
        assert cluster.log["phase"][-1]["phase"] == "finish"
        if not (cluster.lost or cluster.failed):
            assert verdict.status == "ok"
        if not cluster.hosts or (cluster.failed and not cluster.lost and "pool" not in kind):
            assert verdict.status == "killed"
    assert troubled > 5


def test_no_gate_opens_before_all_are_armed_and_then_all_at_one_instant(clusters):
    for cluster in clusters("plain"):

        def on_command(host, command, cluster=cluster):
            if command["op"] == "release" and command["at"]:
                assert all(len(one.workloads) == 3 for one in cluster.hosts.values())
                assert not cluster.starts("a") + cluster.starts("b")
                assert command["at"] + cluster.shifts[host] > cluster.time

        cluster.on_command = on_command
        cluster.play()
        releases = [(host, c) for host, c in cluster.sent if c["op"] == "release" and c["at"]]
        assert [c["units"] for _, c in releases] == [["a", "b"]] * 3
        assert len({round(c["at"] + cluster.shifts[host], 6) for host, c in releases}) == 1


def test_an_app_is_prepared_only_once_those_before_it_are_ready_or_done(clusters):
    for cluster in clusters("service", losing=0.001):

        def on_command(host, command, cluster=cluster):
            id = command["op"] == "prepare" and command["workload"]["id"]
            if id == "load":
                assert {(h, "db") for h in cluster.hosts if h != "node3"} <= cluster.ready
            if id == "sum":
                assert all(one.workloads["load"].is_done for one in cluster.hosts.values())

        cluster.on_command = on_command
        if cluster.play().status == "ok" and not cluster.lost:
            order = [one.id for _, one in cluster.started if one.about["app"]]
            assert order == ["make", "db", "db", "load", "load", "load", "sum"]


def test_a_failure_ends_the_run_and_nothing_starts_after_it(clusters):
    for cluster in clusters("service", failing=1.0):
        assert cluster.play() == (
            "killed",
            {"cause": "unit-failed", "name": "make", "host": "node1"},
        )
        assert not cluster.starts("db")


def test_a_round_begins_only_when_the_last_one_is_done(clusters):
    for cluster in clusters("attached", repeat="3"):

        def on_command(host, command, cluster=cluster):
            if command["op"] == "prepare" and (round := command["workload"]["about"]["round"]):
                living = (w for h in cluster.hosts.values() for w in h.workloads.values())
                assert {w.about["round"] for w in living if not w.is_done} <= {None, round}

        cluster.on_command = on_command
        assert cluster.play().status == "ok"
        assert len(cluster.starts("load")) == 9


def test_a_pool_runs_each_task_until_it_succeeds_within_its_slots_and_retries(clusters):
    for cluster in clusters("pool", failing=0.3, losing=0.001):

        def on_command(host, command, cluster=cluster):
            there = cluster.hosts[host]
            if command["op"] == "prepare" and command["workload"]["about"]["app"]:
                running = [w for w in there.workloads.values() if w.about["app"] and not w.is_done]
                assert len(running) + len(there.inbox) < 2

        cluster.on_command = on_command
        cluster.play()
        sent = [c["workload"]["about"] for _, c in cluster.sent if c["op"] == "prepare"]
        attempts = Counter((one["task"], one["attempt"]) for one in sent if one["app"])
        assert set(attempts.values()) <= {1}
        assert {attempt for _, attempt in attempts} <= {1, 2}
        if cluster.hosts:
            assert {task for task, _ in attempts} == set(range(12))
            failed = {one.about["task"] for one in cluster.failed}
            assert all((task, 2) in attempts for task in failed)
        if not cluster.lost:
            assert {task for task, attempt in attempts if attempt == 2} == failed


@pytest.mark.parametrize("kind", ["pool", "pool of ranks"])
def test_a_cancelled_task_is_not_started_or_tried_again(clusters, kind):
    for cluster in clusters(kind, failing=0.2):
        cluster.play(until=lambda cluster=cluster: cluster.starts("tasks"))
        task = cluster.random.randrange(5)
        cluster.scheduler.cancel(task, None)
        before = len(cluster.sent)
        assert cluster.play().status == "ok"
        later = [c["workload"]["about"] for _, c in cluster.sent[before:] if c["op"] == "prepare"]
        assert task not in [one["task"] for one in later]
        with pytest.raises(UsageError, match="has the tasks 0 to"):
            cluster.scheduler.cancel(99, None)


def test_a_host_lost_before_the_start_stops_the_run_unless_it_may_be_skipped(tmp_path):
    for allowed in (False, True):
        text = f"hosts: node[1-2]\nskip_unreachable: {allowed}\napps: {{a: work}}"
        cluster = Cluster(planner_for(tmp_path, text), 0)
        cluster.lose("node2")
        assert cluster.play().status == ("ok" if allowed else "killed")
        assert [host for host, _ in cluster.starts("a")] == ["node1"] * allowed
        assert cluster.scheduler.refusals == [("node2", "it fell silent.")] * (not allowed)


@pytest.mark.parametrize("kind", APPS)
def test_an_interrupt_at_any_moment_starts_nothing_more(clusters, kind):
    for cluster in clusters(kind, repeat="9", seeds=range(15)):
        moment = cluster.random.uniform(0, 0.2)
        cluster.play(until=lambda cluster=cluster, moment=moment: cluster.time > moment)
        before, cluster.scheduler.interrupts = len(cluster.sent), 1
        assert cluster.play() == ("killed", {"cause": "interrupted"})
        assert not {"prepare", "release", "sweep"} & {c["op"] for _, c in cluster.sent[before:]}


def test_a_duration_counts_from_when_the_services_are_up(clusters):
    for cluster in clusters("{db: {run: serve, ready: {port: 1}}}", duration="2s", seeds=range(3)):
        cluster.play(until=lambda cluster=cluster: cluster.scheduler.has_measured)
        began = cluster.time
        assert len(cluster.ready) == 3
        assert cluster.play().status == "ok"
        assert cluster.time - began == pytest.approx(2, abs=0.002)


def test_first_exit_ends_the_run_with_the_first_app(clusters):
    apps = "{a: {hosts: node1, run: work}, b: {hosts: node2, run: work}}"
    unfinished = 0
    for cluster in clusters(apps, "until: first-exit"):
        assert cluster.play().status == "ok"
        unfinished += sum(not one.is_done for _, one in cluster.starts("a") + cluster.starts("b"))
    assert unfinished


def test_a_window_is_stamped_once_every_host_that_is_left_has_done_so(clusters):
    for cluster in clusters("{db: {run: serve, ready: {port: 1}}}", harnessed=True):
        scheduler, windows = cluster.scheduler, cluster.scheduler.windows
        cluster.play(until=lambda scheduler=scheduler: scheduler.has_measured)
        outer, inner = windows.begin("suite", {}), windows.begin("query", {"n": "1"})
        assert (outer, inner, windows.is_stamped(inner, True)) == (
            "suite",
            "suite/query,n=1",
            False,
        )
        cluster.play(until=lambda: True)
        cluster.lose("node3")
        cluster.play(until=lambda windows=windows, inner=inner: windows.is_stamped(inner, True))
        assert not any(host.inbox for host in cluster.hosts.values())
        scheduler.conclude(stop_apps=False)
        assert cluster.play().status == "ok"
        assert [one["id"] for one in cluster.log["end"]] == [inner, outer]


def test_the_scheduler_imports_nothing_that_does_io_or_tells_the_time():
    banned = ("os", "time", "threading", "socket", "pathlib", "subprocess", "fleetprof.run.links")
    banned += ("fleetprof.transports", "fleetprof.store.log")
    for file in Path(schedule.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", None) or node.names[0].name
                assert not any(f"{name}.".startswith(f"{one}.") for one in banned), file
