"""A slow host is named with its cause, the function that pays, and the culprit behind it."""

import json

import pytest

from fleetprof.analysis.account.entries import account_of
from fleetprof.model.context import Cgroup
from fleetprof.model.wall_time import Endpoint, Party
from tests.synthetic import set_gauge, synthetic_run
from tests.synthetic_waits import add, blocked, empty_run, queued, runs
from tests.unit.diagnose.fleets import (
    NAPS,
    P99,
    PARSE,
    RATE,
    STORE,
    SYNCS,
    WORK,
    blamed,
    findings,
    fleet,
    measured,
    pool,
    process,
    profiled,
    ranks,
    slow_host,
    times,
    without,
)

RSYNC, GZIP = Party("rsync", 4410), Party("gzip", 77)
LOCKED = blocked("lock", "main;append_row", call="flock", target="/data/log", holder=RSYNC)
OUTSIDE = Endpoint("192.0.2.7", 5432)
QUOTA, MEMORY = "cpu.max of /batch", "memory.max of /batch"
# fmt: off
# What takes 2.6 s more; and the cause, function and culprit.
CAUSES = [
    (PARSE, "cpu", "parse_row", None),
    (runs("main;verify_checksum"), "cpu", "verify_checksum", None),
    (runs("runtime.gcBgMarkWorker;runtime.scanobject"), "gc", None, None),
    (queued("quota", QUOTA), "quota", None, QUOTA),
    (queued("affinity", "CPU 3"), "affinity", None, "CPU 3"),
    ((queued()[0]._replace(holder=GZIP), ""), "contention", None, "gzip (pid 77)"),
    (blocked("memory", "main;scan", target="/data/index"), "memory", "scan", "/data/index"),
    (SYNCS, "disk", "commit", "/data/wal"),
    (blocked("network", "main;upload", target=str(OUTSIDE), peer=OUTSIDE),
     "network", "upload", str(OUTSIDE)),
    (blocked("peer", "main;query", target=str(OUTSIDE), peer=OUTSIDE),
     "peer", "query", str(OUTSIDE)),
    (LOCKED, "lock", "append_row", "rsync (pid 4410)"),
    (blocked("lock", "main;take_ticket", call="futex"), "lock", "take_ticket", None),
    (blocked("pipe", "main;emit", target="pipe:[81]", holder=GZIP),
     "pipe", "emit", "gzip (pid 77)"),
    (NAPS, "sleep", "back_off", None),
    (blocked("stopped", target="SIGSTOP"), "stopped", None, "SIGSTOP"),
    (blocked("unknown", "main;probe", call="ioctl"), "unknown", "probe", None),
]
# fmt: on
EACH_CAUSE = pytest.mark.parametrize(
    ("extra", "cause", "function", "culprit"), CAUSES, ids=[row[1] for row in CAUSES]
)


def plus(plan, extra, seconds):
    return plan | {extra: plan.get(extra, 0.0) + seconds}


def told(finding):
    return finding.host, finding.cause, finding.function, finding.culprit


def test_the_sentence_names_the_function_the_lock_and_its_holder():
    (finding,) = findings(fleet(WORK | {LOCKED: 2.6}))
    assert finding.text == (
        "node2 is slow (2.3x): append_row waits 2.6 s for the lock on /data/log, "
        "held by rsync (pid 4410)"
    )
    assert (finding.kind, finding.severity, finding.start) == ("slow-host", "critical", None)
    assert finding.peers == ("node1", "node3")
    assert (finding.value, finding.peers_value) == pytest.approx((4.6, 2.0))


@EACH_CAUSE
def test_a_host_that_ends_later(extra, cause, function, culprit):
    (finding,) = findings(fleet(plus(WORK, extra, 2.6)))
    assert (finding.kind, *told(finding)) == ("slow-host", "node2", cause, function, culprit)
    assert (function or "") in finding.text and (culprit or "") in finding.text


@EACH_CAUSE
def test_a_rate_is_an_outcome_where_all_run_equally_long(extra, cause, function, culprit):
    run = measured(fleet(times(plus(WORK, extra, 2.6), 2 / 4.6)), RATE, 1000, 2300)
    finding = slow_host(run)
    assert told(finding) == ("node2", cause, function, culprit)
    assert any("rate" in line for line in (finding.text, *finding.evidence))


def test_a_latency_is_an_outcome():
    usual = {PARSE: 0.4, SYNCS: 0.2, NAPS: 1.4}
    finding = slow_host(measured(fleet(usual | {SYNCS: 1.2, NAPS: 0.4}, usual), P99, 12, 3))
    assert (*told(finding), finding.metric) == ("node2", "disk", "commit", "/data/wal", "p99")


def test_a_memory_limit_that_was_reached_is_the_culprit():
    cgroup = Cgroup(memory_limit=1 << 26, memory_setting=MEMORY, memory_hits=900)
    faults = blocked("memory", "main;scan", target="/data/index")
    finding = slow_host(fleet(WORK | {faults: 2.0}, odd_context={"cgroup": cgroup}))
    assert told(finding) == ("node2", "memory", "scan", MEMORY)


def test_a_collector_with_threads_of_its_own():
    def jvm(pauses):
        safepoint = blocked("lock", "main;allocate", call="futex")
        idle = blocked("lock", call="futex", is_idle=True)
        return {"main": WORK | {safepoint: pauses}, "GC Thread#0": {runs("x"): pauses, idle: 2.0}}

    assert blamed(fleet(jvm(2.0), jvm(0.1))) == [("node2", "gc")]


def test_a_collector_that_holds_little_of_the_gap_is_not_its_cause():
    collects = runs("runtime.gcBgMarkWorker")
    run = fleet(plus(WORK, PARSE, 2.0) | {collects: 0.5}, WORK | {collects: 0.05})
    assert told(slow_host(run)) == ("node2", "cpu", "parse_row", None)


def test_children_that_were_too_brief_to_be_recorded():
    run = fleet(WORK | {blocked("child", "main;rotate_log", call="wait4", holder=GZIP): 2.0})
    assert told(slow_host(run)) == ("node2", "child", "rotate_log", "gzip (pid 77)")


def test_a_child_that_the_others_do_not_run():
    waits = blocked("child", "main;rotate_log", call="wait4", holder=GZIP)
    odd = {"load": [WORK, {waits: 2.0}], process(*GZIP): {runs("main;deflate"): 2.0}}
    finding = slow_host(fleet(odd))
    assert (finding.cause, finding.culprit) == ("child", "gzip (pid 77)")


def test_a_child_that_sleeps_and_that_the_others_do_not_run():
    helper = Party("sleep", 78)
    waits = blocked("child", "main;run_hook", call="wait4", holder=helper)
    odd = {"load": [WORK, {waits: 2.0}], process(*helper): {blocked("sleep"): 2.0}}
    finding = slow_host(fleet(odd))
    assert (finding.host, finding.cause) == ("node2", "sleep")


def test_the_script_that_runs_sleep_is_the_culprit():
    script, helper = Party("notify", 77), Party("sleep", 78)
    odd = {
        "load": [WORK, {blocked("child", holder=script): 2.0}],
        process(*script): {blocked("child", holder=helper): 2.0},
        process(*helper): {blocked("sleep"): 2.0},
    }
    assert slow_host(fleet(odd)).text == "node2 is slow (2.0x): sleep sleeps 2.0 s, run by notify"


@pytest.mark.parametrize(
    "bystander",
    [
        blocked("lock", "worker;next_job", call="futex", is_idle=True),
        blocked("lock", "worker;next_job", call="futex"),
        blocked("sleep", "watchdog;poll_config", call="clock_nanosleep"),
        blocked("pipe", "read_signals", call="read", target="pipe:[5]"),
        blocked("peer", "admin;accept_admin", call="accept", is_idle=True),
    ],
    ids=["idle", "mutex", "poller", "signals", "listener"],
)
@pytest.mark.parametrize("row", [CAUSES[0], CAUSES[7], CAUSES[13]], ids=lambda row: row[1])
def test_threads_that_wait_as_long_as_the_run_lasts_cancel(bystander, row):
    def threads(plan):
        return {"load": plan} | {f"aux-{n}": {bystander: sum(plan.values())} for n in range(6)}

    run = fleet(threads(plus(WORK, row[0], 2.0)), threads(WORK))
    assert told(slow_host(run)) == ("node2", *row[1:])


def test_a_shell_that_waits_for_the_program_cancels():
    def script(plan):
        waits = blocked("child", call="wait4", holder=Party("load", 101))
        return {process("sh", 100): {waits: sum(plan.values())}, process("load", 101): plan}

    run = fleet(script(WORK | {SYNCS: 2.0}), script(WORK))
    assert told(slow_host(run)) == ("node2", "disk", "commit", "/data/wal")


def test_a_pipeline_is_as_slow_as_its_slow_stage():
    def pipeline(extra):
        full = blocked("pipe", "main;emit", target="pipe:[8]", holder=Party("sink", 101))
        return {
            process("load", 100): {PARSE: 1.0, full: 1.0 + extra},
            process("sink", 101): {STORE: 1.9, SYNCS: 0.1 + extra},
        }

    assert blamed(fleet(pipeline(2.0), pipeline(0.0))) == [("node2", "disk")]


def test_threads_that_queue_behind_a_mutex_do_not_hide_what_its_holder_waits_for():
    def threads(sync):
        behind = blocked("lock", "main;enter_log", call="futex")
        return {f"w{n}": {PARSE: 0.5, SYNCS: sync, behind: 3 * sync} for n in range(4)}

    assert told(slow_host(fleet(threads(1.0), threads(0.2))))[1:3] == ("disk", "commit")


@pytest.mark.parametrize("row", [CAUSES[n] for n in (0, 3, 7, 10, 13)], ids=lambda row: row[1])
def test_the_rank_for_which_the_others_spin(row):
    finding = slow_host(ranks(plus(WORK, row[0], 2.0)))
    assert (*told(finding), finding.rank) == ("node2", *row[1:], 1)


@pytest.mark.parametrize("row", [CAUSES[n] for n in (0, 3, 7, 10)], ids=lambda row: row[1])
def test_a_host_of_a_pool(row):
    task = times(WORK, 0.1)
    assert told(slow_host(pool(plus(task, row[0], 0.3), task))) == ("node2", *row[1:])


def test_what_no_entry_holds_is_unknown_with_what_was_ruled_out():
    run = fleet(WORK | {SYNCS: 0.2}, WORK | {SYNCS: 0.2})
    run.executions[1].end += 3.0  # while nothing was recorded
    finding = slow_host(run)
    assert told(finding) == ("node2", "unknown", None, None)
    (line,) = [line for line in finding.evidence if line.startswith("Ruled out")]
    assert "running (2.00 s against 2.00 s)" in line and "disk" in line


@pytest.mark.parametrize("name", ["[unknown]", "[perf-4410.map]", "0x7f3a12c4", "[libfoo.so]"])
@pytest.mark.parametrize("doing", [runs, lambda stack: blocked("disk", stack)], ids=["cpu", "disk"])
def test_what_has_no_name_is_never_blamed(doing, name):
    finding = slow_host(fleet(WORK | {doing(name): 2.6}))
    assert finding.host == "node2" and finding.function is None
    assert name not in " ".join([finding.text, finding.next_step, *finding.evidence])


def test_the_caller_of_what_has_no_name_is_blamed():
    run = fleet(WORK | {runs("main;inflate_page;[unknown]"): 2.6})
    assert slow_host(run).function == "inflate_page"


def test_hosts_with_one_cause_are_one_finding():
    run = empty_run(7)
    for n, host in enumerate(run.hosts):
        held = blocked("lock", "append_row", target="/data/log", holder=Party("rsync", 500 + n))
        extra = {"node2": {held: 2.6}, "node3": {held: 2.0}, "node6": {SYNCS: 2.0}}.get(host, {})
        add(run, host, "load", {"load": WORK | extra})
    locks, disk = findings(run)
    assert (locks.cause, locks.hosts, disk.hosts) == ("lock", ("node2", "node3"), ("node6",))
    assert locks.text.endswith("likewise node3") and "node3" not in locks.peers


def test_a_shortage_that_is_a_sign_of_the_cause_is_no_second_finding():
    run = fleet(WORK | {queued("quota", QUOTA): 2.6})
    run.executions += [one for one in synthetic_run(3).executions if one.app is None]
    set_gauge(run, "node2", "throttle.cgroup", 60.0)
    assert [(one.kind, one.cause) for one in findings(run)] == [("slow-host", "quota")]


def test_the_only_peer_of_a_slow_host_is_not_said_to_differ():
    run = profiled({"f": 0.5, "g": 0.5}, {"f": 0.8, "g": 0.35}, walls=1.15)
    assert [(one.kind, one.host) for one in findings(run)] == [("slow-host", "node2")]


def test_one_long_wait_is_one_finding_with_its_start_and_end():
    (finding,) = findings(fleet({"load": [WORK, {LOCKED: 3.0}, WORK]}, times(WORK, 2)))
    assert told(finding) == ("node2", "lock", "append_row", "rsync (pid 4410)")
    assert (finding.start, finding.end) == pytest.approx((2.0, 5.0))


def test_a_host_that_was_stopped_once_has_stalled_and_is_not_slow():
    stopped = {blocked("stopped", target="SIGSTOP"): 3.0}
    (finding,) = findings(fleet({"load": [WORK, stopped, WORK]}, times(WORK, 2)))
    assert (finding.kind, finding.host, finding.cause) == ("stall", "node2", "stopped")


@pytest.mark.parametrize("hosts", [2, 40])
def test_among_two_hosts_and_in_a_crowd(hosts):
    assert blamed(fleet(WORK | {SYNCS: 2.0}, hosts=hosts)) == [("node2", "disk")]


def test_a_host_that_is_slow_in_two_apps_is_one_finding():
    run = fleet(WORK | {SYNCS: 2.6})
    for host in run.hosts:
        add(run, host, "index", {"index": WORK | {SYNCS: 2.0 * (host == "node2")}})
    (finding,) = findings(run)
    assert finding.app == "load" and any(line.startswith("Also:") for line in finding.evidence)


USUAL = {
    "tuning": {"OMP_NUM_THREADS": "8"},
    "other_variables": {"TOKEN": "mark-1"},
    "build_ids": {"libz.so.1": "aaaa"},
}


@pytest.mark.parametrize(
    ("odd", "said", "culprit"),
    [
        ({"tuning": {"OMP_NUM_THREADS": "1"}}, "is `1`, against `8`", "OMP_NUM_THREADS"),
        ({"build_ids": {"libz.so.1": "bbbb"}}, "has build id bbbb, against aaaa", "libz.so.1"),
        ({"other_variables": {"TOKEN": "mark-2"}}, "the environment differs in TOKEN", None),
        ({"cgroup": Cgroup(quota=0.5)}, "the CPU quota is 0.5 cores, against none", None),
        ({"cpus": [0]}, "the number of allowed CPUs is 1, against 8", None),
        ({"nice": 10}, "niceness is 10, against none", None),
    ],
)
def test_what_differs_there_is_told(odd, said, culprit):
    finding = slow_host(fleet(times(WORK, 2), context=USUAL, odd_context=USUAL | odd))
    assert said in finding.text and finding.culprit == culprit
    assert "mark-" not in " ".join([finding.text, *finding.evidence])


def test_a_variable_that_is_different_on_every_host_is_not_told():
    run = empty_run()
    for host in run.hosts:
        context = {"other_variables": {"HOSTNAME": host}}
        add(run, host, "load", {"load": times(WORK, 1 + (host == "node2"))}, context=context)
    finding = slow_host(run)
    assert "HOSTNAME" not in " ".join([finding.text, *finding.evidence])


def test_without_waits_cpu_time_still_names_the_function():
    run = without(fleet(plus(WORK, PARSE, 2.6)), "waits")
    assert told(slow_host(run)) == ("node2", "cpu", "parse_row", None)


def test_without_waits_a_wait_is_not_guessed_at():
    finding = slow_host(without(fleet(WORK | {LOCKED: 2.6}), "waits"))
    assert told(finding) == ("node2", "unknown", None, None) and "waits" in finding.next_step


def test_without_a_profile_waits_still_name_the_cause():
    run = without(fleet(WORK | {LOCKED: 2.6}), "perf-record")
    assert told(slow_host(run)) == ("node2", "lock", "append_row", "rsync (pid 4410)")


def test_a_rate_of_nothing_is_a_slow_host():
    found = slow_host(measured(fleet({SYNCS: 2.0}), RATE, 0, 1000))
    assert (found.host, found.cause) == ("node2", "disk")
    assert "inf" not in " ".join([found.text, *found.evidence])
    json.dumps(found.as_json(), allow_nan=False)


def test_a_process_that_is_stopped_many_times_a_second_is_slow_and_does_not_stall():
    """Some slices in a row may look like one long stop."""
    stopped = blocked("stopped", target="SIGSTOP")
    limited = {PARSE: 0.6, STORE: 0.4, stopped: 1.5}
    run = fleet({"load": [limited, {stopped: 0.75}, limited]})
    assert blamed(run) == [("node2", "stopped")]
    assert findings(run, "stall") == []


@pytest.mark.parametrize(("call", "is_background"), [("epoll_wait", False), ("futex", True)])
def test_a_thread_that_waits_for_a_databases_lock_is_not_in_the_background(call, is_background):
    waits = blocked("lock", "main;update_row", call=call)
    run = fleet({"load": WORK, "writer": {waits: 5.9, STORE: 0.1}})
    account = account_of([one for one in run.executions if one.host == "node2"])
    assert any(entry.is_idle for entry in account.seconds) == is_background
    assert is_background or blamed(run) == [("node2", "lock")]


IN_POOL = blocked("lock", "worker", call="futex", target="condition", is_idle=True)


def test_an_event_loops_timer_is_the_cause_and_not_its_idle_pool():
    def node(timers):
        loop = blocked("sleep", "main;tick", call="epoll_pwait", is_idle=True)
        idle = {f"pool{n}": {IN_POOL: timers + 0.5} for n in range(5)}
        return {"load": {PARSE: 0.5, loop: timers}, **idle}

    found = slow_host(fleet(node(5.0), node(1.5)))
    assert found.text == "node2 is slow (2.8x): tick sleeps 5.0 s; 1.5 s is usual"


def test_a_pools_idle_threads_do_not_outweigh_the_one_that_feeds_them():
    def python(nap):
        workers = {f"w{n}": [{IN_POOL: nap}, {PARSE: 0.5, IN_POOL: 1.5}] for n in range(4)}
        return {"load": [{NAPS: nap}, {IN_POOL: 2.0}], **workers}

    assert blamed(fleet(python(2.0), python(0.01))) == [("node2", "sleep")]


def test_the_end_of_a_pipeline_is_not_blamed_for_its_start():
    def job(naps):
        reads = blocked("pipe", "main;copy", call="read", target="pipe")
        return {
            "load": {PARSE: 0.5, NAPS: naps},
            process("tee", 77): {reads: 0.5 + naps, STORE: 0.1},
        }

    assert blamed(fleet(job(3.0), job(1.0))) == [("node2", "sleep")]


def test_seconds_of_several_threads_are_said_to_be():
    def job(naps):
        return {f"job{n}": {PARSE: 1.0, SYNCS: naps} for n in range(4)}

    assert (
        "waits 8.0 s over all its threads for /data/wal" in slow_host(fleet(job(2), job(0.1))).text
    )


@pytest.mark.parametrize(
    ("plan", "cause"), [({STORE: 1.0, NAPS: 1.6, LOCKED: 1.0}, "child"), ({LOCKED: 3.6}, "lock")]
)
def test_an_extra_child_is_the_cause_unless_one_thing_holds_it_up(plan, cause):
    waits = blocked("child", "main;rotate", holder=GZIP)
    run = fleet({"load": [WORK, {waits: 3.6}], process("gzip", 77): plan})
    assert blamed(run) == [("node2", cause)]


def test_workers_that_queue_for_a_semaphore_are_not_blamed_for_their_usual_sleep():
    def java(queueing):
        workers = {f"w{n}": [{IN_POOL: 0.4 + queueing}, {NAPS: 1.6}] for n in range(6)}
        workers |= {name: plans[1:] for name, plans in workers.items() if not queueing}
        return {"load": [{PARSE: 0.6}, {IN_POOL: 1.4 + queueing}], **workers}

    assert blamed(fleet(java(3.3), java(0))) == [("node2", "lock")]


def test_a_callee_that_the_peers_never_run_is_named_and_not_its_caller():
    usual = {runs("main;send;copy"): 0.05, PARSE: 0.05, NAPS: 1.0}
    more = {runs("main;send;filter"): 0.1, runs("main;send;filter;deflate;libz.so+0x5d80"): 3.0}
    assert slow_host(fleet(usual | more, usual)).function == "deflate"


def test_a_named_function_beside_a_stripped_one_does_not_stand_in_for_it():
    usual = {runs("main;read_file;copy"): 0.03, PARSE: 1.5}
    more = {runs("main;read_file;copy"): 0.5, runs("main;read_file;clear"): 0.5}
    more[runs("md5sum+0x2000;md5sum+0x3000;md5sum+0x40c0")] = 2.3
    assert slow_host(fleet(usual | more, usual)).function == "md5sum+0x40c0"


def test_a_wait_that_shrank_does_not_explain_a_lower_rate():
    def threads(seconds):
        return {"load": {NAPS: 4.0}, "reader": {NAPS: seconds}}

    assert blamed(measured(fleet(threads(1.0), threads(4.0)), RATE, 400, 1600)) == [
        ("node2", "unknown")
    ]


def test_a_latency_must_be_far_worse_where_the_rate_is_only_a_little():
    run = measured(measured(fleet(WORK), RATE, 860, 1000), P99, 1.9, 1.1)
    assert blamed(run) == []


@pytest.mark.parametrize(("rate", "found"), [(210, [("node2", "unknown")]), (230, [])])
def test_two_peers_that_differ_do_not_hide_a_far_lower_rate(rate, found):
    run = measured(without(fleet(WORK), "waits"), RATE, rate, 440)
    run.executions[2].metrics["rate"] = 770
    assert blamed(run) == found
