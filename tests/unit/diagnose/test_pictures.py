"""A look at whole hosts: each one's processes, and which hosts are alike."""

from dataclasses import replace

import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.model.context import Cgroup
from fleetprof.model.processes import CountedProcess, ProcessTable
from fleetprof.model.profiles import Owner
from fleetprof.model.readings import Reading
from fleetprof.model.run import Capture, Execution
from fleetprof.model.wall_profiles import context_of
from fleetprof.model.wall_time import Thread
from fleetprof.report.publish import judge
from fleetprof.report.terminal.summary import show_summary
from tests.kinds_of_runs import ASLEEP, FILE_LOCK, FOR_WORK, FSYNC, MUTEX
from tests.synthetic import gauge, profile_from
from tests.synthetic_waits import add, blocked, empty_run, queued, runs
from tests.unit.diagnose.fleets import findings, process, without
from tests.unit.diagnose.test_bottlenecks import whole_hosts

SECONDS = 10
SERVE, SORT = runs("main;serve"), runs("main;sort_keys")
IDLE = {process("cron", 9): {ASLEEP: SECONDS}}


def plan(**shares):
    """The rest of its time, it waits for work."""
    kinds = {"serve": SERVE, "sort": SORT, "disk": FSYNC, "mutex": MUTEX, "lock": FILE_LOCK}
    own = {kinds[name]: SECONDS * share for name, share in shares.items() if share}
    return own | {FOR_WORK: SECONDS - sum(own.values())}


def host(name="redis", pid=812, **shares):
    return IDLE | {process(name, pid): plan(**shares)}


def counted(run, name, *rows):
    usual = {"user": None, "container": None, "brief": 0.0, "is_new": False, "has_ended": False}
    table = ProcessTable(SECONDS, [CountedProcess(**usual | row) for row in rows])
    execution = next(one for one in run.executions if (one.host, one.app) == (name, None))
    execution.captures.append(Capture("system", Reading(processes=table)))
    return execution


def told(run):
    return [one["text"] for one in judge(run).summary["pictures"]]


def folds(*hosts):
    return [one["hosts"] for one in judge(whole_hosts(*hosts)).summary["pictures"]]


def processes(run, name="node1"):
    return judge(run).summary["hosts"][name]["processes"]


def test_the_busy_host_names_its_process_and_the_idle_ones_are_one_line(capsys):
    run = whole_hosts(host("nginx"), host(sort=0.6, serve=0.2), host("memcached"))
    counted(run, "node2", {"pid": 812, "name": "redis", "cpu": 8, "user": "db", "container": "c1"})
    show_summary(judge(run).summary)
    out = capsys.readouterr().out
    assert out.splitlines()[2:6] == [
        "Busiest processes, the odd hosts first",
        "  node2: redis (pid 812) of user db in container c1 uses 0.80 cores, mostly in sort_keys",
        "      functions: sort_keys 75%, serve 25%",
        "  node[1,3]: idle",
    ]
    assert "--attach redis" in out and "Hottest" not in out and "Nothing stands out" not in out
    (first,) = processes(run, "node2")
    wanted = {"pid": 812, "process": "redis", "user": "db", "container": "c1", "cpu_seconds": 8}
    assert first.items() >= (wanted | {"function": "sort_keys"}).items()
    assert processes(run, "node1") == []


def test_the_odd_hosts_come_first_even_if_they_are_idle():
    usual = [host(pid=800 + n, serve=0.5 + n / 100) for n in range(6)]
    found = told(whole_hosts(*usual, host(), host(serve=0.1, sort=0.45), host(serve=0.5, disk=0.5)))
    assert [line.partition(":")[0] for line in found] == ["node9", "node8", "node7", "node[1-6]"]
    assert found[-1] == "node[1-6]: redis uses 0.50 to 0.55 cores, mostly in serve"


def test_workers_are_one_program_and_pools_one_thread():
    workers = {Thread(pid, pid, "web", "web"): plan(serve=0.03) for pid in range(20, 30)}
    workers |= {Thread(20, 40 + n, "web", f"io_{n}"): plan(sort=0.1) for n in range(2)}
    (picture,) = judge(whole_hosts(workers)).summary["pictures"]
    assert picture["text"].startswith(
        "node1: web (10 processes, the busiest pid 20) uses 0.50 cores"
    )
    assert picture["programs"][0]["details"][0] == "threads: web 60%, io* 40%"


def test_namesakes_of_other_users_or_containers_stay_apart():
    run = whole_hosts(host("java", 1, serve=0.9) | host("java", 2, sort=0.4))
    rows = [(1, 9, "shop"), (2, 4, "search")]
    counted(run, "node1", *({"pid": p, "name": "java", "cpu": s, "user": u} for p, s, u in rows))
    assert [one["text"] for one in judge(run).summary["pictures"][0]["programs"]] == [
        "java (pid 1) of user shop uses 0.90 cores, mostly in serve",
        "java (pid 2) of user search uses 0.40 cores, mostly in sort_keys",
    ]


def test_a_process_that_only_waits_is_listed_with_what_holds_it():
    run = whole_hosts(host("backup", 7, lock=1.0))
    (line,) = told(run)
    assert line.startswith("node1: backup (pid 7) waits 10.0 s for the lock on /data/log, held by")
    (wait,) = processes(run)[0]["waits"]
    assert (wait["cause"], wait["holder"], wait["seconds"]) == ("lock", "rsync (pid 4410)", 10)


def test_without_a_profile_the_kernels_counts_name_the_process_and_no_function():
    run = without(without(whole_hosts(IDLE), "waits"), "perf-record")
    counted(run, "node1", {"pid": 5, "name": "make", "cpu": 1, "brief": 8})
    assert [(x["process"], x["cpu_seconds"], x["function"]) for x in processes(run)] == [
        ("make", 9, None)
    ]
    assert [one.culprit for one in findings(run, "bottleneck")] == ["make (pid 5)"]


def test_with_a_profile_brief_processes_have_their_own_name_and_count_once():
    run = without(whole_hosts(IDLE), "perf-record")
    rows = {"pid": 5, "name": "make", "cpu": 1, "brief": 8}, {"pid": 6, "name": "ld", "cpu": 0.5}
    execution = counted(run, "node1", rows[0], rows[1] | {"has_ended": True})
    stacks = {"make;read": 1.1, "ld;link": 1, "cc1;parse": 7.5}
    owners = [Owner("make", 5, "make"), Owner("ld", 6, "ld"), Owner("cc1", None, "cc1")]
    profile = profile_from(run.stacks, stacks, owners=owners)
    execution.captures.append(Capture("perf-record", Reading(profiles=[profile])))
    found = [(one["process"], one["pid"], one["cpu_seconds"]) for one in processes(run)]
    assert found == [("cc1", None, 7.5), ("ld", 6, 1), ("make", 5, 1)]


def test_workers_whose_pids_the_profile_has_given_up_count_once():
    run = without(whole_hosts(IDLE), "perf-record")
    rows = ({"pid": pid, "name": "db", "cpu": 2} for pid in (5, 6, 7))
    owners = [Owner("db", 5, "db"), Owner("db", None, "db")]
    profile = profile_from(run.stacks, {"db;parse": 2, "db;scan": 4.1}, owners=owners)
    counted(run, "node1", *rows).captures.append(Capture("cpu", Reading(profiles=[profile])))
    assert [one["pid"] for one in processes(run)] == [5, 6, 7]
    assert told(run) == [
        "node1: db (3 processes, the busiest pid 5) uses 0.60 cores, mostly in scan"
    ]


def test_a_look_at_one_program_tells_its_odd_host_and_no_other_process(capsys):
    run = empty_run(3)
    for name in run.hosts:
        work = plan(sort=0.9 * (name == "node2"))
        add(run, name, "cache", {process("redis", 812): work}, kind="attach")
    run.executions.append(Execution("node2", None, run.folder))
    rows = {"pid": 812, "name": "redis", "cpu": 9, "user": "db"}, {"pid": 3, "name": "xz", "cpu": 7}
    counted(run, "node2", *rows)
    summary = judge(run).summary
    show_summary(summary)
    assert "Nothing stands out" not in capsys.readouterr().out
    assert told(run) == [
        "node2: redis (pid 812) of user db uses 0.90 cores, mostly in sort_keys",
        "node[1,3]: idle",
    ]
    assert "processes" not in summary["hosts"]["node2"]
    assert [one["pid"] for one in summary["hosts"]["node2"]["apps"]["cache"]["processes"]] == [812]


def test_a_daemon_that_ends_and_the_oom_killer_make_a_host_odd():
    run = whole_hosts(*[host(serve=0.001)] * 5)
    for name in run.hosts:
        redis = {"pid": 812, "name": "redis", "cpu": 0.01, "has_ended": name == "node2"}
        counted(run, name, redis, {"pid": 4, "name": "sleep", "cpu": 0, "has_ended": True})
    cgroup = Cgroup(memory_limit=64 << 20, memory_setting="memory.max of /db", oom_kills=9)
    context_of(run.executions[3]).cgroups = {812: cgroup}
    assert sorted(told(run)[:2]) == [
        "node2: no process is busy; redis (pid 812) has ended",
        "node4: no process is busy; the OOM killer ended 9 of the processes in the cgroup of "
        "redis (pid 812), at 64 MiB (memory.max of /db)",
    ]
    assert told(run)[2:] == ["node[1,3,5]: idle"]


def test_a_process_that_renames_itself_is_one_by_its_last_name():
    run = whole_hosts({process(f"job-{n}", 7): plan(serve=0.3) for n in range(3)})
    counted(run, "node1", {"pid": 7, "name": "job-2", "cpu": 9})
    assert [(one["process"], one["cpu_seconds"]) for one in processes(run)] == [("job-2", 9)]


def test_a_stopped_process_is_told_once_and_a_lock_that_takes_the_time_is_the_cause():
    stopped = {blocked("stopped", "main;serve", target="SIGSTOP"): SECONDS}
    threads = {Thread(812, 812 + n, "redis", f"bio_{n}"): stopped for n in range(3)}
    workers = {process("db", pid): plan(serve=0.05, mutex=0.9) for pid in range(20, 25)}
    run = whole_hosts(threads, workers)
    assert "node1: redis (pid 812) is stopped by SIGSTOP" in told(run)
    assert {one.host: one.cause for one in findings(run, "bottleneck")} == {
        "node1": "stopped",
        "node2": "lock",
    }


def test_a_host_that_recorded_nothing_is_not_called_idle():
    run = whole_hosts(IDLE, IDLE)
    run.executions[1].captures = []
    assert told(run) == ["node1: idle"] and "processes" not in judge(run).summary["hosts"]["node2"]


def test_hosts_are_compared_only_on_the_programs_that_they_share():
    apart = whole_hosts(host(serve=0.9), host("nginx", serve=0.1), host("mysqld", serve=0.1))
    assert findings(apart, "slow-host", "hosts-differ") == []
    usual = host(serve=0.3, sort=0.1)
    shared = whole_hosts(usual | host("gzip", 4, sort=0.9), host(serve=0.3, sort=0.6), usual)
    (found,) = findings(shared, "slow-host", "hosts-differ")
    assert (found.host, found.function) == ("node2", "sort_keys") and "in redis" in found.text


def test_a_shortage_is_told_where_a_process_lost_time_to_it():
    crowded = {process("redis", 812): {SERVE: 5, queued(): 5}}
    held = {process("redis", 812): {SERVE: 5, queued("quota", "cpu.max of /db"): 5}}
    run = whole_hosts(crowded, IDLE, held, {process("redis", 812): {blocked("memory"): 10}})
    for execution in run.executions[:2]:
        execution.captures[-1].reading.series.append(gauge("cpu.busy", 99, "%", seconds=SECONDS))
    context_of(run.executions[3]).cgroups = {812: Cgroup(memory_hits=40)}

    assert {one["hosts"][0]: one["shortages"] for one in judge(run).summary["pictures"]} == {
        "node1": ["CPU"],
        "node2": [],
        "node3": ["CPU quota"],
        "node4": ["memory in a cgroup"],
    }


def test_a_profile_without_owners_goes_by_its_threads_names():
    run = without(whole_hosts(host(serve=0.7)), "waits")
    reading = run.executions[0].captures[0].reading
    reading.profiles = [replace(one, owners=(), owner=one.owner[:0]) for one in reading.profiles]
    assert told(run) == ["node1: redis uses 0.70 cores, mostly in serve"]


def is_idle(threads):
    return told(whole_hosts(threads)) == ["node1: idle"]


def are_alike(first, second):
    return len(folds(first, second)) == 1


def has_mutex(share):
    run = whole_hosts(host(serve=share, mutex=0.5) | host("other", 3, serve=0.9))
    return any(one["waits"] for one in processes(run))


def small(cores):
    return {process(name, pid): plan(serve=cores / 4) for pid, name in enumerate("abcd", 1)}


def blocked_is_first(cores):
    run = whole_hosts(host("backup", 7, lock=1.0) | host(serve=cores))
    return told(run)[0].startswith("node1: backup")


SIDES = {
    "AT_WORK": lambda x: not has_mutex(x),
    "NOTABLE_CORES": lambda x: is_idle(host(serve=x)),
    "NOTABLE_THREADS": lambda x: is_idle(host(disk=x)),
    "IDLE_CORES": lambda x: is_idle(small(x)),
    "BLOCKED_WEIGHT": blocked_is_first,
    "SAME_LOAD": lambda x: are_alike(host(serve=1), host(serve=1 - x)),
    "SAME_CORES": lambda x: are_alike(host(serve=0.06), host(serve=0.06 + x)),
    "SAME_THREADS": lambda x: are_alike(host(serve=0.5), host(serve=0.5, disk=x)),
    "SAME_HOT_SPOT": lambda x: are_alike(host(serve=1), host(serve=1 - x, sort=x)),
}


@pytest.mark.parametrize("name", SIDES)
def test_either_side_of_a_threshold(name):
    assert [SIDES[name](getattr(limits, name) * factor) for factor in (0.9, 1.1)] == [True, False]
