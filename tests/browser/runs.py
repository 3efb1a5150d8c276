"""Runs that exercise the page's rarer sections, built on tests/synthetic.py."""

import heapq
import math
import random
from dataclasses import replace

from fleetprof.model.profiles import StackTable
from fleetprof.model.readings import Event, Reading, Scalar, Series
from fleetprof.model.run import AppRecord, Capture, Execution, HostRecord, Stages, StoredRun
from tests.synthetic import START, moved_to, profile_from, synthetic_run, unit_of


def stacks(weights, times=None, seconds_per_weight=1.0, event="cpu-clock", **more):
    """One row for each (folded stack, weight) pair."""
    times = [START + time for time in times or []]
    return profile_from(StackTable(), weights, event, seconds_per_weight, times=times, **more)


def run_of(folder, profiles, seconds=None):
    """A run of the app `app`, from {host: Profile}. Without `seconds` it is like an import."""
    run = StoredRun("exact", folder, START)
    run.apps["app"] = AppRecord("app", "command" if seconds else "imported")
    for host, profile in profiles.items():
        run.hosts[host] = HostRecord(host)
        unit = Execution(host, "app", folder / "hosts" / host / "app")
        if seconds:
            unit.start, unit.end = START, START + seconds
        unit.captures.append(
            Capture("perf-record", Reading(profiles=[moved_to(profile, run.stacks)]))
        )
        run.executions.append(unit)
    return run


def lose(run, host):
    run.status = "partial"
    run.hosts[host].status, run.hosts[host].error = "lost", "no heartbeat for 15 s"
    for unit in run.executions:
        if unit.host == host:
            unit.status, unit.exit, unit.end = "lost", None, None


def crash(run, host, round=None):
    """It exits 7 after a tenth of its work."""
    run.status = "failed"
    [unit] = [u for u in run.executions if u.app and (u.host, u.round) == (host, round)]
    unit.status, unit.exit, unit.reason = "failed", 7, "exited 7"
    unit.end = unit.start + unit.seconds / 10
    for reading in (capture.reading for capture in unit.captures):
        reading.profiles = [replace(one, weight=one.weight / 10) for one in reading.profiles]
        reading.scalars = [replace(one, value=one.value / 10) for one in reading.scalars]


def pool_run(count, hosts=3, slots=4):
    """Tasks take 5 to 15 ms and start 2 ms after launch. Task 7 takes 1 s; task 3 fails."""
    rng = random.Random(0)
    run = synthetic_run(hosts, profiled=False)
    run.apps, run.executions, run.events = {"sweep": AppRecord("sweep", "pool")}, [], []
    run.events += [Event(START, "pool", {"slots": slots}, host, "sweep") for host in run.hosts]
    free = [(START, host) for host in run.hosts for _ in range(slots)]
    for task in range(count):
        now, host = heapq.heappop(free)
        stop = now + 0.003 + (1.0 if task == 7 else rng.uniform(0.005, 0.015))
        status, code = ("failed", 7) if task == 3 else ("ok", 0)
        folder = run.folder / f"hosts/{host}/sweep/{task}"
        unit = Execution(
            host, "sweep", folder, status, None, code, now + 0.003, stop, f"./sim {task}"
        )
        unit.task = str(task)
        unit.stages = Stages(START, now, now + 0.001, None, unit.start, stop, stop + 0.001)
        run.executions.append(unit)
        heapq.heappush(free, (stop + 0.001, host))
    return run


def profiled_pool(count, profiled):
    """A `pool_run` whose tasks have items, and whose first ones have profiles."""
    run = pool_run(count)
    for task, unit in enumerate(run.executions):
        unit.item = f"case-{task}.dat"
        if task < profiled:
            weights = [("sim;solve", unit.seconds * 0.7), ("sim;load", unit.seconds * 0.2)]
            profile = moved_to(stacks(weights, [unit.start - START] * 2), run.stacks)
            some = (profiled, count) if profiled < count else None
            unit.captures.append(Capture("perf-record", Reading(profiles=[profile]), tasks=some))
    return run


def capped_run():
    """A minute under a power cap, with balance, energy and top-down shares."""
    run = synthetic_run(3, seconds=60, frequency=20)
    times = [START + second for second in range(1, 61)]
    watts = [560 + 190 * math.sin(second / 7) for second in range(60)]
    means = [sum(watts[max(0, n - 4) : n + 1]) / min(n + 1, 5) for n in range(60)]
    power = Reading(
        series=[
            Series("power", "W", "gauge", times, watts),
            Series("power.mean", "W", "gauge", times, means),
        ],
        scalars=[
            *(Scalar("high", 700, "W"), Scalar("low", 400, "W"), Scalar("energy", 36_000, "J")),
            *(Scalar("power.peak", 750, "W"), Scalar("power.p95", 745, "W")),
        ],
    )
    balance = [
        Series(f"balance.{name}", "", "gauge", times, [abs(w - 500) / 10 for w in watts])
        for name in ("cpu", "memory", "cpu_per_task", "memory_per_task")
    ]
    run.cluster = [Capture("power-cap", power), Capture("balance", Reading(series=balance))]
    run.events += [
        Event(START + 9, "power.cap", {"percent": 50, "ok": False, "error": "locked"}, "node1"),
        Event(START + 10, "power.cap", {"percent": 50, "ok": True}, "node2"),
        Event(START + 32, "power.cap", {"percent": 100, "ok": True}, "node2"),
    ]
    for n, host in enumerate(run.hosts, 1):
        joules = Series("energy", "J", "delta", times, [100.0 * n] * 60, START)
        unit_of(run, host, None).captures.append(Capture("rapl", Reading(series=[joules])))
        shares = {"retiring": 60 - 10 * n, "bad_speculation": 8, "frontend": 12}
        shares["backend"] = 20 + 10 * n
        unit_of(run, host).captures[-1].reading.scalars += [
            Scalar(f"topdown.{name}", share, "%") for name, share in shares.items()
        ]
    return run
