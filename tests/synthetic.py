"""Seeded runs of any size, built in memory, with slowdowns planted where a test wants them."""

import math
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

from fleetprof.formats.folded import folded
from fleetprof.model.profiles import Frame, Profile
from fleetprof.model.readings import Event, Reading, Scalar, Series
from fleetprof.model.run import AppRecord, Capture, Execution, HostRecord, StoredRun, Window

START = 1_700_000_000.0
# Each stack's share of a sound host's time.
WORK = {
    "solver;main;step;compute_flux": 0.40,
    "solver;main;step;update_cells": 0.25,
    "solver;main;step;apply_boundary": 0.15,
    "solver;main;write_output;format_row": 0.12,
    "solver;main;read_mesh": 0.08,
}
WAITS = {
    "mpi": "solver;main;step;MPI_Allreduce;opal_progress",
    "kernel": "solver;main;step;sync_up;__sched_yield;do_syscall_64;schedule",
    "spin": "solver;main;step;rendezvous",  # a user's own loop, which no list of names knows
}
FACTS = {
    "os": "Debian GNU/Linux 12",
    "kernel": "6.1.0-18-amd64",
    "arch": "x86_64",
    "cpu_model": "Example CPU @ 2.40GHz",
    "cpus": 8,
    "memory_bytes": 32 << 30,
    "governor": "performance",
    "thp": "madvise",
    "sysctl.vm.swappiness": "60",
}
GAUGES = {
    "cpu.busy": ("%", 14.0),
    "cpu.user": ("%", 12.0),
    "cpu.system": ("%", 2.0),
    "cpu.iowait": ("%", 0.2),
    "cpu.steal": ("%", 0.1),
    "mem.used": ("B", 4e9),
    "mem.percent": ("%", 12.0),
    "net.rx": ("B/s", 2e6),
    "net.tx": ("B/s", 2e6),
}


def synthetic_run(
    hosts=4,
    *,
    seed=0,
    seconds=2.0,
    slow=None,
    work=None,
    wait=None,
    ranks=0,
    bounded=False,
    noise=0.02,
    frequency=999,
    rounds=0,
    warmups=0,
    variants=None,
    profiled=True,
    distinct_stacks=0,
    interval=None,
    run_id="synthetic",
):
    """A run of the app `solver` on node1, node2, ...

    slow: {host or rank: {function: factor}}; the function "*" is all of them, the host "*" too.
    wait: a key of WAITS; everyone then busy-waits for the slowest.
    ranks: MPI ranks on each host. bounded: each runs for `seconds`, however much it gets done.
    variants: {name: factor on every host's time}, each run `rounds` times, interleaved.
    noise: the relative spread of a host's speed, and again of each function's.
    """
    rng = random.Random(seed)
    work = work or (many_stacks(distinct_stacks, rng) if distinct_stacks else WORK)
    interval = interval or max(seconds / 600, min(1.0, seconds / 10))
    run = StoredRun(run_id, Path("runs", run_id), START, command=["run"], start_skew_ms=0.4)
    for name in (f"node{n + 1}" for n in range(hosts)):
        run.hosts[name] = HostRecord(
            name, "ok", None, {"hostname": name, **FACTS}, 0.02, 0.1, seconds * 0.002, True
        )
    run.apps["solver"] = AppRecord("solver", "mpi" if ranks else "command")
    places = [(host, None) for host in run.hosts]
    if ranks:
        places = [(h, n * ranks + r) for n, h in enumerate(run.hosts) for r in range(ranks)]
    plan = [
        (number, variant, factor)
        for number in range(-warmups, rounds or 1)
        for variant, factor in (variants or {None: 1.0}).items()
    ]
    now = START
    for index, (number, variant, factor) in enumerate(plan):
        spent = [
            _spent(work, seconds * factor, _planted(slow or {}, host, rank), noise, rng)
            for host, rank in places
        ]
        longest = max(sum(stacks.values()) for stacks in spent)
        round_id = f"round-{index + 1}" if rounds else None
        end = now
        for (host, rank), stacks in zip(places, spent, strict=True):
            busy = sum(stacks.values())
            if wait:
                stacks[WAITS[wait]] = longest - busy + seconds * 0.01
            if bounded:
                stacks = {stack: cpu * seconds / busy for stack, cpu in stacks.items()}
            took = sum(stacks.values())
            unit = Execution(host, "solver", run.folder / "hosts" / host / "solver", exit=0)
            unit.start, unit.end, unit.command = now, now + took, "./solver"
            unit.round, unit.rank = round_id, rank
            if bounded:
                unit.metrics["throughput"] = 1000 * seconds / busy
            if profiled:
                sampled = _sampled(run.stacks, stacks, now, took, interval, frequency, rng)
                counters = Reading(scalars=[Scalar("task-clock", took * 1000, "msec")])
                unit.captures.append(
                    Capture("perf-record", Reading(profiles=[sampled]), took * 0.004)
                )
                unit.captures.append(Capture("perf-stat", counters, took * 0.001))
                awake = {"app.cpu_time": took, "app.queue_time": 0.0}
                series = [Series(m, "s", "delta", [unit.end], [v], now) for m, v in awake.items()]
                unit.captures.insert(1, Capture("system", Reading(series=series)))
            run.executions.append(unit)
            end = max(end, unit.end)
        if round_id:
            window = Window(round_id, round_id, now, end, is_round=True)
            window.variant, window.warmup = variant, number < 0
            run.windows.append(window)
        now = end + 0.01
    for host in run.hosts:
        series = [
            gauge(metric, level, unit, seconds=now - START, interval=interval, rng=rng)
            for metric, (unit, level) in GAUGES.items()
        ]
        whole = Execution(host, None, run.folder / "hosts" / host, start=START, end=now)
        whole.captures.append(Capture("system", Reading(series=series)))
        run.executions.append(whole)
    phases = {"check": START - 0.6, "stage": START - 0.3, "measure": START, "collect": now}
    run.events = [Event(time, "phase", {"phase": phase}) for phase, time in phases.items()]
    return run


def synthetic_pool(hosts=4, tasks=400, *, seed=0, slow=None, spread=0.5):
    """A run of the pool `sweep`, one task at a time on each host. slow: {host: factor}."""
    rng = random.Random(seed)
    run = StoredRun("pool", Path("runs", "pool"), START, apps={"sweep": AppRecord("sweep", "pool")})
    run.hosts = {f"node{n + 1}": HostRecord(f"node{n + 1}") for n in range(hosts)}
    free = dict.fromkeys(run.hosts, START)
    for task in range(tasks):
        host = min(free, key=free.get)
        start = free[host]
        free[host] += rng.lognormvariate(0, spread) * (slow or {}).get(host, 1)
        unit = Execution(
            host, "sweep", run.folder, exit=0, start=start, end=free[host], task=str(task)
        )
        run.executions.append(unit)
    return run


def synthetic_harness(name, queries, iterations=5, *, hosts=1, counter="iteration", frequency=1000):
    """Windows `query`, which take turns, around an attached `db`. No time is left to chance.

    queries: {labels, such as "query=q1": {function: seconds}}; the function None is a wait.
    """
    run = StoredRun(name, Path("runs", name), START, apps={"db": AppRecord("db", "attach")})
    now, rows, times, samples = START, [], [], []
    for n in range(iterations):
        for text, spent in queries.items():
            labels = dict(pair.split("=") for pair in text.split(",")) | {counter: str(n)}
            for function, seconds in spent.items():
                # A sampler that is too slow for a function hits it in some iterations only.
                hits = round(seconds * frequency * (n + 1)) - round(seconds * frequency * n)
                if function and hits:
                    rows.append((f"db;main;{function}", hits))
                    times.append(now)
                    samples.append(hits)
            end = now + sum(spent.values()) * (1 + (n % 3 - 1) / 500)
            run.windows.append(Window(f"query,{text},{counter}={n}", "query", now, end, labels))
            now = end + 0.01
    for host in (f"node{n + 1}" for n in range(hosts)):
        run.hosts[host] = HostRecord(host)
        profile = profile_from(
            run.stacks, rows, seconds=1 / frequency, times=times, samples=samples
        )
        unit = Execution(host, "db", run.folder / "hosts" / host / "db", start=START, end=now)
        unit.captures.append(Capture("perf-record", Reading(profiles=[profile])))
        run.executions.append(unit)
    return run


def synthetic_sweep(variants, *metrics, rounds=3, hosts=1, wobble=0.004, **options):
    """variants: {name: a value for each of the `metrics`, on each host; or None if it fails}."""
    options = {"seconds": 0.1, "noise": 0.002, "variants": dict.fromkeys(variants, 1)} | options
    run = synthetic_run(hosts, rounds=rounds, **options)
    run.apps["solver"].metrics = list(metrics)
    for at, window in enumerate(list(run.windows)):
        number, values = at // len(variants), variants[window.variant]
        window.labels = dict(pair.split("=") for pair in window.variant.split(","))
        own = [one for one in run.executions if one.round == window.id]
        for one in own:
            if values is None:
                run.status, one.status, one.exit = "failed", "failed", 1
            for metric, value in zip(metrics, values or (), strict=False):
                one.metrics[metric.name] = value and value * (1 + wobble * (number % 3 - 1))
        if values is None and number:
            run.windows.remove(window)
            run.executions = [one for one in run.executions if one.round != window.id]
            run.unbegun[f"repeat-{number + 1},{window.variant}"] = window.variant
    return run


def restart_in(run, *windows):
    """The app restarts in each of these, and has no samples there."""
    for window in windows:
        for one in run.executions:
            if one.app and one.round in (None, window.id):
                one.restarts = [*one.restarts, (window.start + 0.001, window.end - 0.001)]
                (profile,) = one.captures[0].reading.profiles
                profile.weight[(window.start <= profile.time) & (profile.time < window.end)] = 0


def gauge(metric, level, unit="%", *, seconds=2.0, interval=0.2, rng=None):
    count = max(1, int(seconds / interval))
    times = [START + interval * (n + 1) for n in range(count)]
    values = [level * (rng.uniform(0.9, 1.1) if rng else 1) for _ in times]
    return Series(metric, unit, "gauge", times, values, START)


def unit_of(run, host, app="solver"):
    return next(unit for unit in run.executions if (unit.host, unit.app) == (host, app))


def profile_in(run, host):
    return unit_of(run, host).captures[0].reading.profiles[0]


def change_profile(execution, **changes):
    profiles = execution.captures[0].reading.profiles
    profiles[0] = replace(profiles[0], **changes)


def profile_from(table, weights, event="cpu-clock", seconds=1.0, *, frames=None, **columns):
    """From (folded stack, weight) pairs, or a dict of them. `frames` has records for some names."""
    rows = list(weights.items() if isinstance(weights, dict) else weights)
    stacks = [[(frames or {}).get(name, name) for name in stack.split(";")] for stack, _ in rows]
    how = {"kind": "cpu" if seconds else "other", "unit": "samples", "event": event} | columns
    profile = Profile.of(table, stacks, [weight for _, weight in rows], **how)
    return replace(profile, seconds_per_weight=seconds)


def add_waits(run, first=False):
    """Each execution of the app gets a collector `offcpu`, with 30 s of blocked time."""
    for execution in (one for one in run.executions if one.app):
        stack = ["solver", "main", "read_socket"]
        profile = Profile.of(run.stacks, [stack], [30], kind="waits", unit="seconds", samples=[9])
        capture = Capture("offcpu", Reading(profiles=[profile]))
        execution.captures.insert(0 if first else len(execution.captures), capture)


def names_of(profile):
    """The folded stack of each row."""
    return list(folded(profile.table, profile.stack))


def frames_of(profile):
    return {frame.function: frame for frame in profile.table.frames}


def set_gauge(run, host, metric, level, unit="%", app=None):
    """Hold one metric of a host, or of its app, at a level."""
    target = unit_of(run, host, app)
    reading = target.captures[-1].reading
    reading.series = [series for series in reading.series if series.metric != metric]
    reading.series.append(gauge(metric, level, unit, seconds=target.seconds))


def many_stacks(count, rng):
    """A call tree with `count` distinct stacks; those of WORK keep half of the time."""
    names = [f"module{n % 40}::function_{n}" for n in range(max(20, count // 40))]
    stacks, known = list(WORK), set(WORK)
    while len(stacks) < count:
        stack = f"{rng.choice(stacks)};{rng.choice(names)}"
        if stack not in known:
            known.add(stack)
            stacks.append(stack)
    return {stack: WORK.get(stack, 0) / 2 + 0.5 / len(stacks) for stack in stacks}


def _planted(slow, host, rank):
    return {**slow.get("*", {}), **slow.get(host, {}), **slow.get(rank, {})}


def _spent(work, seconds, factors, noise, rng):
    scale = seconds * rng.lognormvariate(0, noise) * factors.get("*", 1)
    spent = {stack: share * scale for stack, share in work.items()}
    if len(spent) < 1000:
        spent = {stack: cpu * rng.lognormvariate(0, noise) for stack, cpu in spent.items()}
    for function, factor in factors.items():
        for stack in spent:
            if f";{function};" in f"{stack};":
                spent[stack] *= factor
    return spent


def _sampled(table, spent, start, seconds, interval, frequency, rng):
    """Each sample falls on a stack by chance, which is noisier than a real, regular sampler."""
    stacks, count = list(spent), round(seconds * frequency)
    drawn = rng.choices(range(len(stacks)), list(spent.values()), k=count)
    per_bucket = max(1, math.ceil(interval * frequency))
    period = round(1e9 / frequency)
    rows, times, samples = [], [], []
    for first in range(0, count, per_bucket):
        for n, hits in Counter(drawn[first : first + per_bucket]).items():
            rows.append((stacks[n], hits * period))
            times.append(start + first / frequency)
            samples.append(hits)
    kernel = {name: Frame(name, kernel=True) for name in ("do_syscall_64", "schedule")}
    columns = {"unit": "nanoseconds", "times": times, "samples": samples}
    profile = profile_from(table, rows, "cpu-clock", 1e-9, frames=kernel, **columns)
    return replace(profile, build_ids={"solver": "5f1c0de5"})


def moved_to(profile, table):
    ids = table.add_table(profile.table, profile.table.frames)
    return replace(profile, table=table, stack=ids[profile.stack])
