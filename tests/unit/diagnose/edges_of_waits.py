"""For each threshold of accounts, outcomes, links and servers: a scenario in which it decides.

A row is a function of the quantity that the threshold bounds, and its result below and above.
"""

import math

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import account_of
from fleetprof.analysis.diagnose.explain import explain
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.outcomes import Outcomes
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.analysis.peers import app_groups
from fleetprof.model.wall_time import Party
from tests.synthetic_waits import add, blocked, empty_run, queued, runs
from tests.unit.diagnose.fleets import (
    LATCH,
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
    clients,
    downloads,
    fleet,
    measured,
    process,
    profiled,
    ranks,
    service,
    slow_host,
    timed,
    wired,
)

MUTEX, READS = blocked("lock", "enter", call="futex"), blocked("pipe", "read_line", call="read")
COLLECTS = runs("runtime.gcBgMarkWorker")
SLOW_LINK = {"least_rtt": 0.05}


def cause(run):
    """That of node2, if it is slow. No other host may be."""
    causes = dict(blamed(run))
    assert set(causes) <= {"node2"}
    return causes.get("node2")


def account(**threads):
    return account_of([add(empty_run(1), "node1", "load", threads)])


def is_background(helper, main=WORK):
    return any(entry.is_idle for entry in account(main=main, helper=helper).seconds)


def among_many_causes(share):
    others = ("memory", "network", "peer", "pipe", "stopped")
    rest = {blocked(one, "main;other"): 4 * (1 - share) / len(others) for one in others}
    return cause(fleet(WORK | {SYNCS: 4 * share} | rest))


def beside_a_mutex(share):
    main = WORK | {SYNCS: 2 * share, MUTEX: 2 * (1 - share)}
    return cause(fleet({"load": main, "a": {MUTEX: 2.0}, "b": {MUTEX: 2.0}}))


def in_equal_time(loss):
    synced = 2 * loss * limits.FAIR_PART
    own = account(main={PARSE: 2 - synced, SYNCS: synced})
    return explain(own, Usual([account(main={PARSE: 2.0})])).cause


def at_half_the_rate(odd, usual):
    return cause(measured(fleet(odd, usual), RATE, 1, 2))


def among_many_functions(share):
    rest = {(SYNCS[0], f"main;write_{n}"): 2 * (1 - share) / 8 for n in range(8)}
    return slow_host(fleet(WORK | {SYNCS: 2 * share} | rest)).function


def beside_a_child(share):
    waits = blocked("child", "main;rotate", holder=Party("gzip", 77))
    threads = {"load": [{PARSE: 2 * share}, {waits: 4.0}], process("gzip", 77): {STORE: 4.0}}
    return cause(fleet(threads, {PARSE: 2.0}))


def behind_a_child(share):
    waits = blocked("child", "main;rotate", holder=Party("gzip", 77))
    child = {SYNCS: 4 * share, STORE: 4 - 4 * share}
    return cause(fleet({"load": [WORK, {waits: 4.0}], process("gzip", 77): child}))


def over_a_link(usual_round_trip=0.0002, **link):
    return cause(clients(4.0, link, usual_link={"least_rtt": usual_round_trip}))


def from_outside(out_of_order):
    return cause(downloads(round(1000 * out_of_order), 0))


def parked_in(on_other_hosts):
    run = service({LOOKUP: 0.5, LATCH: 3.0}, 3.0, usual={LOOKUP: 0.5, LATCH: 3 * on_other_hosts})
    return slow_host(run).function


def with_own_clients(seconds):
    """All end together. Of node2's requests, those of so many seconds are missing, and more."""
    apps, links = {}, {}
    for host in ("node1", "node2", "node3"):
        wait, share = (
            (1.5, (2 - seconds) / 2 / limits.EXPLAINED_GAP) if host == "node2" else (0.2, 1)
        )
        apps |= {(host, "db"): {LOOKUP: 0.1}, (host, "load"): {asks(host): wait, NAPS: 2 - wait}}
        links[host, "load", host, "db"] = {"requests": round(1000 * share)}
    return cause(wired(apps, links))


def among_scattered_peers(spreads):
    step = 0.2
    peer, *others = (2 * math.exp(n * step) for n in (0, -1, -1, 1, 1))
    return cause(timed(peer, 2 * math.exp(spreads * 1.4826 * step), *others))


def with_good_rounds(share):
    run = measured(timed(*[[2.0] * 100] * 3), P99, 30, 3)
    for one in run.executions[100 : 100 + round(100 * share)]:
        one.metrics["p99"] = 3
    return cause(run)


def have_met(apart):
    run = timed(100, 100 * (1 + apart), 100)
    return Outcomes(next(app_groups(run)), Traffic(run, ())).met


def served(**options):
    return cause(service({LOOKUP: 0.5}, **{"wait": 3.0, "own": 0.1, "clients": 1} | options))


def with_few_requests(requests):
    wait = (limits.AWAITED_SERVER + limits.AWAITED_UNCOUNTED) / 2
    return served(wait=wait, usual_wait=1.0, every_link={"requests": requests})


def asked_from_outside(more):
    run = service({LOOKUP: 4.0}, 2.5, link={"requests": round(1000 * more)}, clients=1)
    run.executions = [one for one in run.executions if one.app == "db"]
    return cause(run)


# fmt: off
EDGES = {
    "BACKGROUND_LIFE": (lambda x: is_background({NAPS: 2 * x}), False, True),
    "BACKGROUND_BLOCKED": (lambda x: is_background({NAPS: 2 * x, STORE: 2 - 2 * x}), False, True),
    "FOREGROUND_WORK": (lambda x: is_background({NAPS: 2.0}, {PARSE: 2 * x}), False, True),
    "BACKGROUND_CPU": (
        lambda x: is_background({NAPS: 1.95, STORE: x / 20}, {SYNCS: 1.9, PARSE: (1 - x) / 20}),
        True, False),
    "BACKGROUND_READER": (lambda x: is_background({READS: 2 * x, STORE: 2 - 2 * x}), False, True),

    "FAIR_PART": (among_many_causes, "unknown", "disk"),
    "MOST_OF_A_GAP": (beside_a_mutex, "lock", "disk"),
    "LEAST_LOSS": (in_equal_time, "unknown", "disk"),
    "SHARE_GREW": (
        lambda x: at_half_the_rate({PARSE: 1 - 2 * x, SYNCS: 1 + 2 * x}, {PARSE: 1, SYNCS: 1}),
        "unknown", "disk"),
    "WHOLE_WORK": (
        lambda x: at_half_the_rate(*[{PARSE: 2 - 2 * x, SYNCS: 2 * x}] * 2), "unknown", "disk"),
    "NAMED_PART": (among_many_functions, None, "commit"),
    "RUNTIME_PART": (
        lambda x: cause(fleet(WORK | {COLLECTS: 2 * x, LOOKUP: 2 - 2 * x})), "cpu", "gc"),
    "SAME_WORK_BESIDES": (beside_a_child, "cpu", "child"),
    "WHOLE_CHILD": (behind_a_child, "child", "disk"),

    "SERVER_AT_WORK": (
        lambda x: cause(service({SYNCS: 4 * x}, 4.0, link=SLOW_LINK)), "network", "disk"),
    "PARKED_ELSEWHERE": (parked_in, "await_standby", None),
    "LINK_DELAY": (
        lambda x: over_a_link(0.01, least_rtt=0.01 * x + limits.LINK_DELAY_SECONDS),
        "peer", "network"),
    "LINK_DELAY_SECONDS": (
        lambda x: over_a_link(1e-5, least_rtt=1e-5 * limits.LINK_DELAY + x), "peer", "network"),
    "LOSSY": (
        lambda x: over_a_link(requests=50_000, retransmits=round(100_000 * x)), "peer", "network"),
    "LOSSY_SEGMENTS": (lambda x: over_a_link(requests=20, retransmits=x), "peer", "network"),
    "OUT_OF_ORDER": (from_outside, "peer", "network"),
    "BULK_BYTES": (
        lambda x: over_a_link(bytes_sent=x, answered=0, sending_seconds=5.0), "peer", "network"),
    "BULK_RATIO": (
        lambda x: over_a_link(bytes_sent=round(1e6 * x), answered=1000, sending_seconds=5.0),
        "peer", "network"),
    "LINK_BUSY": (
        lambda x: over_a_link(bytes_sent=1 << 30, sending_seconds=5 * x), "peer", "network"),

    "EXPLAINED_GAP": (lambda x: cause(fleet(WORK | {SYNCS: 2 * x - 2})), None, "disk"),
    "UNPROFILED_GAP": (lambda x: cause(timed(2, 2 * x, 2)), None, "unknown"),
    "UNEXPLAINED_GAP": (
        lambda x: cause(profiled(*[{"work": 1}] * 3, walls=(2, 2 * x, 2))), None, "unknown"),
    "UNSEEN_CONTENTION": (lambda x: cause(fleet(WORK | {queued(): 2 * x - 2})), None, "contention"),
    "TAIL_ALONE": (
        lambda x: cause(measured(measured(timed(2, 2, 2), RATE, 9, 9), P99, x, 1)),
        None, "unknown"),
    "BEYOND_TWO": (lambda x: cause(timed(4.4, 7.7 * x, 7.7)), None, "unknown"),
    "SPREADS": (among_scattered_peers, None, "unknown"),
    "TRIFLE": (lambda x: cause(timed(0.02, 0.02 + x, 0.02)), None, "unknown"),
    "TRIFLE_OF_TWO": (lambda x: cause(timed(0.02, 0.02 + x)), None, "unknown"),
    "GOOD_ROUNDS": (with_good_rounds, "unknown", None),
    "MET": (have_met, True, False),
    "ONE_THREAD": (
        lambda x: cause(ranks(WORK | {SYNCS: 2.0}, helper={LOOKUP: 4.02 * (x - 1)})), "disk", None),

    "AWAITED_SERVER": (lambda x: served(wait=x, usual_wait=1.0), None, "peer"),
    "AWAITED_UNCOUNTED": (
        lambda x: served(wait=x, usual_wait=1.0, every_link={"requests": 1}), None, "peer"),
    "FEWEST_REQUESTS": (with_few_requests, None, "peer"),
    "UNCOUNTED_SECONDS": (with_own_clients, None, "peer"),
    "FELT": (lambda x: served(own=2.5 / x - 4), None, "peer"),
    "SAME_REQUESTS": (lambda x: served(link={"asked": round(100 * x)}), "peer", None),
    "MORE_REQUESTS": (asked_from_outside, "cpu", None),
}
# fmt: on
