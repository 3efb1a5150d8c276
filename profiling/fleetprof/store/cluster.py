"""Metrics of the cluster as a whole: how evenly it is loaded, and the power that it draws."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Any

from fleetprof.model.arrays import IntArray, np
from fleetprof.model.readings import Quality, Reading, Scalar, Series
from fleetprof.model.run import POWER_CAP, Capture, StoredRun
from fleetprof.model.selection import captures_of
from fleetprof.store.totals import total


def add_cluster_metrics(run: StoredRun, power_cap: Mapping[str, Any] | None) -> None:
    if balance := _balance(run):
        run.cluster.append(Capture("balance", Reading(series=balance)))
    if power_cap:
        run.cluster.append(Capture(POWER_CAP, _power(run, power_cap)))


def host_series(run: StoredRun, metric: str) -> dict[str, Series]:
    found: dict[str, Series] = {}
    for execution, capture in captures_of(one for one in run.executions if one.app is None):
        for series in capture.reading.series:
            if series.name == metric and series.times:
                found.setdefault(execution.host, series)
    return {host: found[host] for host in run.hosts if host in found}


def grid(all_series: Sequence[Series]) -> list[float]:
    """The edges of intervals as long as the hosts' own, over all their time."""
    steps = sorted(
        b - a
        for one in all_series
        for a, b in pairwise([one.times[0] if one.start is None else one.start, *one.times[:200]])
    )
    # The length in which half of the time was spent: windows cut short ones, stalls make long ones.
    spent = list(accumulate(steps))
    step = steps[bisect_left(spent, spent[-1] / 2)] or 1.0
    start = min(one.times[0] - step if one.start is None else one.start for one in all_series)
    end = max(one.times[-1] for one in all_series)
    count = max(1, round((end - start) / step))
    # Only a time with hardly any samples, as after a wild stamp, needs more than this.
    count = min(count, max(100_000, 2 * sum(len(one.times) for one in all_series)))
    return [start + index * step for index in range(count + 1)]


def _falls_short(
    run: StoredRun, what: str, edges: Sequence[float], all_series: Iterable[Series]
) -> bool:
    """Whether samples lie beyond the grid; if so, the run warns of it."""
    is_short = max(one.times[-1] for one in all_series) > edges[-1] + edges[1] - edges[0]
    if is_short:
        seconds = edges[-1] - edges[0]
        run.warnings.append(
            f"{what} covers only the first {seconds:,.0f} s: later samples are too far apart."
        )
    return is_short


def on_grid(series: Series, edges: Sequence[float]) -> list[float | None]:
    """The value of the host's interval that holds the middle of each of the grid's."""
    values: list[float | None] = []
    for start, end in pairwise(edges):
        middle = (start + end) / 2
        row = bisect_left(series.times, middle)
        is_known = row < len(series.times) and (series.start is None or middle >= series.start)
        values.append(series.values[row] if is_known else None)
    return values


def _balance(run: StoredRun) -> list[Series]:
    loads = {"cpu": host_series(run, "cpu.busy"), "memory": host_series(run, "mem.percent")}
    if len(loads["cpu"]) < 2:
        return []
    edges = grid(list(loads["cpu"].values()))
    _falls_short(run, "the balance", edges, loads["cpu"].values())
    tasks = _running_tasks(run, edges)
    found = []
    for name, by_host in loads.items():
        if by_host:
            load = np.array([on_grid(series, edges) for series in by_host.values()], float)
            running = np.array([tasks[host] for host in by_host])
            per_task = load * (running > 0) / np.maximum(running, 1)
            for metric, table in ((name, load), (f"{name}_per_task", per_task)):
                known = np.ma.masked_invalid(table)
                values = np.ma.masked_where(known.count(0) < 2, known.var(0)).tolist()
                found.append(
                    Series(f"balance.{metric}", "%²", "gauge", edges[1:], values, edges[0])
                )
    return found


def _running_tasks(run: StoredRun, edges: list[float]) -> dict[str, IntArray]:
    """The apps, ranks and pool tasks that each host ran in the middle of each interval."""
    jobs = {(one.app, one.round, one.task) for one in run.executions if one.rank is not None}
    spans: dict[str, tuple[list[float], list[float]]] = {host: ([], []) for host in run.hosts}
    for execution in run.executions:
        is_launcher = (
            execution.rank is None and (execution.app, execution.round, execution.task) in jobs
        )
        if execution.app and execution.start is not None and not is_launcher:
            spans[execution.host][0].append(execution.start)
            spans[execution.host][1].append(math.inf if execution.end is None else execution.end)
    middles = np.add(edges[:-1], edges[1:]) / 2
    return {
        host: np.sort(starts).searchsorted(middles, "right")
        - np.sort(ends).searchsorted(middles, "right")
        for host, (starts, ends) in spans.items()
    }


def _power(run: StoredRun, power_cap: Mapping[str, Any]) -> Reading:
    reading = Reading(scalars=[Scalar(name, power_cap[name], "W") for name in ("high", "low")])
    by_host = list(host_series(run, "power").values())
    if not by_host:
        return reading
    edges = grid(by_host)
    is_short = _falls_short(run, "the cluster's power", edges, by_host)
    # With a host missing, a sum would pass for a smaller one.
    rows = zip(*(on_grid(series, edges) for series in by_host), strict=True)
    watts = [None if None in row else sum(filter(None, row)) for row in rows]
    # The source may tick faster than the policy does.
    window = power_cap["window"] * max(1, round(power_cap["interval"] / (edges[1] - edges[0])))
    means: list[float | None] = []
    known: list[float] = []
    for value in watts:
        known += [] if value is None else [value]
        means.append(None if value is None else fmean(known[-window:]))
    reading.series = [
        Series("power", "W", "gauge", edges[1:], watts, edges[0]),
        Series("power.mean", "W", "gauge", edges[1:], means, edges[0]),
    ]
    known.sort()
    energies = list(host_series(run, "energy").values())
    joules = [total(series) for series in energies]
    energy = sum(filter(None, joules)) if joules and None not in joules else None
    of_power: Quality = "exact" if len(by_host) == len(run.hosts) and not is_short else "partial"
    has_holes = any(None in one.values for one in energies) or len(energies) < len(run.hosts)
    p95 = known[math.ceil(0.95 * len(known)) - 1] if known else None
    reading.scalars += [
        Scalar("energy", energy, "J", quality="partial" if has_holes and energy else "exact"),
        Scalar("power.peak", known[-1] if known else None, "W", quality=of_power),
        Scalar("power.p95", p95, "W", quality=of_power),
    ]
    return reading
