"""Runs with wall time, built in memory from a plan of what each thread does."""

import random
from pathlib import Path

from fleetprof.model.context import Context
from fleetprof.model.profiles import Owner
from fleetprof.model.readings import Event, Reading
from fleetprof.model.run import AppRecord, Capture, Execution, HostRecord, StoredRun
from fleetprof.model.wall_time import RUNNING, Activity, Stretch, Thread, WallTime
from tests.synthetic import FACTS, START, profile_from

SLICE, _FREQUENCY = 0.25, 499


def runs(stack):
    """A key of a plan: the thread runs in this folded stack, which lacks the process."""
    return RUNNING, stack


def queued(cause="contention", target=None):
    return Activity("queued", cause, target=target), ""


def blocked(cause, stack="", **details):
    return Activity("blocked", cause, **details), stack


def empty_run(hosts=3):
    run = StoredRun("waits", Path("runs", "waits"), START, command=["run"], start_skew_ms=0.4)
    for name in (f"node{n + 1}" for n in range(hosts)):
        run.hosts[name] = HostRecord(name, "ok", None, {"hostname": name, **FACTS}, 0.02, 0.1)
    run.events = [Event(START, "phase", {"phase": "measure"})]
    return run


def address_of(host):
    number = int(host.removeprefix("node"))
    return f"10.0.{number // 250}.{number % 250}"


def add(run, host, app, threads, *, kind="command", context=None, noise=0.0, seed=0, **fields):
    """Add an execution, and return it. `fields` are the execution's; `context` has its context's.

    threads: {a name, or a Thread: its plan, or a list of plans that follow one another}.
    A plan is {runs(...), queued(...) or blocked(...): seconds}, mixed evenly over its time.
    """
    rng, rows, samples = random.Random(f"{seed} {host} {app}"), [], []
    owners = []
    for number, (who, plans) in enumerate(threads.items()):
        thread = who if isinstance(who, Thread) else Thread(100, 100 + number, app, who)
        now = START
        for plan in plans if isinstance(plans, list) else [plans]:
            plan = {key: seconds * rng.lognormvariate(0, noise) for key, seconds in plan.items()}
            count = max(1, round(sum(plan.values()) / SLICE))
            step = sum(plan.values()) / count
            for start in (now + n * step for n in range(count)):
                for (activity, stack), seconds in plan.items():
                    frames = stack.split(";") if stack and activity != RUNNING else ()
                    rows.append(
                        Stretch(start, start + step, thread, activity, seconds / count, frames)
                    )
                    if activity == RUNNING:
                        samples.append((start, f"{thread.process};{stack}", seconds / count))
                        owners.append(Owner(thread.process, thread.pid, thread.name))
            now += count * step
    wall = WallTime.of(run.stacks, rows, period=0.02)
    run.apps.setdefault(app, AppRecord(app, kind))
    is_served = kind in ("service", "attach")
    usual = {"exit": None if is_served else 0, "start": START, "end": wall.span[1]}
    execution = Execution(host, app, run.folder / "hosts" / host / app, **usual | fields)
    execution.command = execution.command or f"./{app}"
    if samples:
        profile = profile_from(
            run.stacks,
            [(stack, seconds) for _, stack, seconds in samples],
            times=[time for time, _, _ in samples],
            owners=owners,
            samples=[max(1, round(seconds * _FREQUENCY)) for _, _, seconds in samples],
        )
        execution.captures.append(Capture("perf-record", Reading(profiles=[profile])))
    around = Context(**{"addresses": [address_of(host)], "cpus": range(8)} | (context or {}))
    execution.captures.append(Capture("waits", Reading(wall_time=wall, context=around)))
    run.executions.append(execution)
    return execution
