"""`summary.json`. What was not measured is None."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.cost import cost
from fleetprof.analysis.cpu_time import hottest
from fleetprof.analysis.findings import Finding, for_json, rounded
from fleetprof.analysis.stats import mean_of_known, sum_of_known
from fleetprof.model.readings import Quality, Reading, worst
from fleetprof.model.run import AppRecord, Capture, Execution, HostRecord, StoredRun, Window
from fleetprof.model.selection import Selection, captures_of, cpu_seconds_of, elapsed, grouped
from fleetprof.protocol.causes import WORST_FIRST
from fleetprof.store.gaps import caveats
from fleetprof.store.manifest import FORMAT
from fleetprof.store.outcome import exit_code, final_units, is_fault
from fleetprof.store.totals import is_ratio, totals

Summary = dict[str, Any]
_COLLECTOR_WORST_FIRST = ("failed", "damaged", "running", "ok", "empty", "skipped")
_APP_WORST_FIRST = (*WORST_FIRST[:-1], "running", "ok")
_MOST_FAILURES = 20


def summarise(
    run: StoredRun,
    findings: Sequence[Finding],
    comparisons: Sequence[Comparison],
    overhead: Comparison | None,
) -> Summary:
    by_host = grouped(final_units(run.executions), lambda one: one.host)
    selection = Selection(run)
    return {
        "format": FORMAT,
        "id": run.id,
        "tag": run.tag,
        "status": run.status,
        "exit": int(exit_code(run)) if run.status != "running" else None,
        "folder": str(run.folder.resolve()),
        "start_skew_ms": run.start_skew_ms,
        "hosts": {name: _host(host, by_host[name], selection) for name, host in run.hosts.items()},
        "windows": list(map(_window, run.windows)),
        "findings": [finding.as_json() for finding in findings],
        "hottest": [for_json(function) for function in hottest(run)],
        "comparisons": [comparison.as_json() for comparison in comparisons],
        "overhead": overhead and overhead.as_json(),
        "cost": cost(run),
        "power_cap": _power_cap(run),
        "warnings": run.warnings,
        "caveats": caveats(selection),
    }


def _window(window: Window) -> Summary:
    return {
        "id": window.id,
        "name": window.name,
        "labels": window.labels,
        "seconds": rounded(window.end - window.start),
        "estimated_on": list(window.unseen_by),
    }


def _host(host: HostRecord, executions: list[Execution], selection: Selection) -> Summary:
    by_app = grouped(executions, lambda one: one.app)
    apps = [app for app in selection.run.apps.values() if app.name in by_app]
    return {
        "status": host.status,
        "error": host.error,
        "clean": host.clean,
        "clock_offset_ms": host.clock_offset_ms,
        "clock_error_ms": host.clock_error_ms,
        "collectors": _collectors(by_app[None], selection),
        "apps": {app.name: _app(app, by_app[app.name], selection) for app in apps},
    }


def _app(record: AppRecord, executions: list[Execution], selection: Selection) -> Summary:
    def blame(execution: Execution) -> tuple[int, bool, float]:
        status = execution.status if is_fault(execution) else "ok"
        return _APP_WORST_FIRST.index(status), execution.exit is None, execution.end or 0

    blamed = min(executions, key=blame)
    measured = list(filter(selection.takes, executions)) or executions
    every_round = grouped(measured, lambda one: one.round)
    # One that was cut short would pull the means down.
    measured = [one for one in measured if one.status == "ok"] or measured
    rounds = grouped((one for one in measured if one.seconds is not None), lambda one: one.round)
    metrics = {
        metric.name: rounded(mean_of_known(one.metrics.get(metric.name) for one in measured), 12)
        for metric in record.metrics
    }
    app: Summary = {
        "status": blamed.status if is_fault(blamed) else "ok",
        "exit": blamed.exit,
        "reason": blamed.reason if is_fault(blamed) else None,
        "seconds": rounded(mean_of_known(map(elapsed, rounds.values()))),
        "metrics": metrics,
        "inexact": _metrics_with_holes(record, measured),
        "collectors": _collectors(executions, selection),
    }
    if record.kind == "mpi":
        ranks = sorted((one for one in executions if one.rank is not None), key=blame, reverse=True)
        app["ranks"] = {
            str(one.rank): _outcome(one) for one in sorted(ranks, key=lambda one: one.rank or 0)
        }
    if record.kind == "pool":
        tasks = [one for one in executions if one.rank is None]
        app["tasks"] = dict(Counter(one.status for one in tasks))
        used = [cpu_seconds_of(one) for one in every_round.values()]
        app["cpu_seconds"] = None if None in used else rounded(mean_of_known(used))
        bad = [one for one in tasks if one.status not in ("ok", "running")][:_MOST_FAILURES]
        app["failed_tasks"] = {one.task: _outcome(one) for one in bad}
    return app


def _metrics_with_holes(record: AppRecord, executions: list[Execution]) -> dict[str, Quality]:
    """Those that some rounds or tasks gave, and others did not."""
    jobs = grouped((one for one in executions if one.metrics), lambda one: one.job).values()
    return {
        metric.name: "partial"
        for metric in record.metrics
        if len({all(one.metrics[metric.name] is None for one in job) for job in jobs}) > 1
    }


def _outcome(execution: Execution) -> Summary:
    return {
        "status": execution.status,
        "exit": execution.exit,
        "reason": execution.reason,
        "seconds": rounded(execution.seconds),
    }


def _collectors(executions: list[Execution], selection: Selection) -> Summary:
    captures = grouped(captures_of(executions), lambda pair: pair[1].collector)
    return {name: _collector(some, selection) for name, some in captures.items()}


def _collector(captures: list[tuple[Execution, Capture]], selection: Selection) -> Summary:
    readings = [capture.reading for _, capture in captures]
    status = min((reading.status for reading in readings), key=_COLLECTOR_WORST_FIRST.index)
    notes = dict.fromkeys(note for one in readings if one.status == status for note in one.notes)
    values, inexact = _totals([pair for pair in captures if selection.takes(pair[0])])
    return {
        "status": status,
        "samples": sum_of_known(p.sample_count for one in readings for p in one.profiles),
        "cpu_seconds": rounded(sum_of_known(capture.cpu_seconds for _, capture in captures)),
        "notes": list(notes)[:5],
        "totals": values,
        "inexact": inexact,
    }


def _totals(
    captures: list[tuple[Execution, Capture]],
) -> tuple[dict[str, float | None], dict[str, Quality]]:
    """Of a mean round, and how good those are that are not exact.

    Amounts add up over ranks and tasks, and levels are averaged.
    """
    qualities: defaultdict[str, set[Quality]] = defaultdict(set)
    # The rounds that measured each: one that did not would pull the mean down.
    rounds: defaultdict[str, set[str | None]] = defaultdict(set)
    values: defaultdict[str, list[float]] = defaultdict(list)
    levels = set()
    for execution, capture in captures:
        # Ranks run side by side, so their memory and bandwidth add up too.
        additive = ("B", "B/s") if execution.task is None else ()
        gauges = (series for series in capture.reading.series if series.kind == "gauge")
        levels |= {series.name for series in gauges if series.unit not in additive}
        for scalar in totals(execution, capture):
            values[scalar.name] += [] if scalar.value is None else [scalar.value]
            levels |= {scalar.name} if is_ratio(scalar) else set()
            if scalar.value is not None:
                qualities[scalar.name].add(scalar.quality)
                rounds[scalar.name].add(execution.round)
    if any(capture.tasks for _, capture in captures):
        return dict.fromkeys(values), {}
    executions = len({id(one) for one, _ in captures})
    idle = [one for one, capture in captures if _was_idle(capture.reading)]
    found: dict[str, float | None] = dict.fromkeys(values)
    for name, some in values.items():
        if some and name in levels:
            found[name] = rounded(sum(some) / len(some), 12)
        elif some:
            counted = rounds[name].union(one.round for one in idle)
            found[name] = rounded(sum(some) / len(counted), 12)
            if len(some) + len(idle) < executions:
                qualities[name].add("partial")
    return found, {name: worst(own) for name, own in qualities.items() if own != {"exact"}}


def _was_idle(reading: Reading) -> bool:
    return reading.status == "empty" and reading.silent_when_idle


def _power_cap(run: StoredRun) -> Summary | None:
    if (reading := run.power_cap) is None:
        return None
    actions = [
        {"time": e.time, "host": e.host, **e.detail} for e in run.events if e.name == "power.cap"
    ]
    figures: Summary = {scalar.name: rounded(scalar.value) for scalar in reading.scalars}
    inexact = {one.name: one.quality for one in reading.scalars if one.quality != "exact"}
    return figures | {"inexact": inexact, "actions": actions}
