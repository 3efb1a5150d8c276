"""`summary.json`. What was not measured is None."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.cost import cost
from fleetprof.analysis.cpu_time import hottest
from fleetprof.analysis.findings import Finding, for_json, rounded
from fleetprof.analysis.stats import mean_of_known, sum_of_known
from fleetprof.model.run import AppRecord, Capture, Execution, HostRecord, StoredRun
from fleetprof.model.selection import Selection, captures_of, elapsed, grouped
from fleetprof.protocol.causes import WORST_FIRST
from fleetprof.store.manifest import FORMAT
from fleetprof.store.outcome import exit_code, final_units, is_fault
from fleetprof.store.totals import is_ratio, totals

Summary = dict[str, Any]
_COLLECTOR_WORST_FIRST = ("failed", "damaged", "ok", "empty", "skipped")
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
        "windows": [
            {"id": w.id, "name": w.name, "labels": w.labels, "seconds": rounded(w.end - w.start)}
            for w in run.windows
        ],
        "findings": [finding.as_json() for finding in findings],
        "hottest": [for_json(function) for function in hottest(run)],
        "comparisons": [comparison.as_json() for comparison in comparisons],
        "overhead": overhead and overhead.as_json(),
        "cost": cost(run),
        "power_cap": _power_cap(run),
        "warnings": run.warnings,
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
        return WORST_FIRST.index(status), execution.exit is None, execution.end or 0

    worst = min(executions, key=blame)
    measured = list(filter(selection.takes, executions)) or executions
    # One that was cut short would pull the means down.
    measured = [one for one in measured if one.status == "ok"] or measured
    rounds = grouped((one for one in measured if one.seconds is not None), lambda one: one.round)
    metrics = {
        metric.name: rounded(mean_of_known(one.metrics.get(metric.name) for one in measured), 12)
        for metric in record.metrics
    }
    app: Summary = {
        "status": worst.status if is_fault(worst) else "ok",
        "exit": worst.exit,
        "reason": worst.reason if is_fault(worst) else None,
        "seconds": rounded(mean_of_known(map(elapsed, rounds.values()))),
        "metrics": metrics,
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
        bad = [one for one in tasks if one.status != "ok"][:_MOST_FAILURES]
        app["failed_tasks"] = {one.task: _outcome(one) for one in bad}
    return app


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
    return {
        "status": status,
        "samples": sum_of_known(p.sample_count for one in readings for p in one.profiles),
        "cpu_seconds": rounded(sum_of_known(capture.cpu_seconds for _, capture in captures)),
        "notes": list(notes)[:5],
        "totals": _totals([pair for pair in captures if selection.takes(pair[0])]),
    }


def _totals(captures: list[tuple[Execution, Capture]]) -> dict[str, float | None]:
    """Of a mean round. Amounts add up over ranks and tasks, and levels are averaged."""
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
    rounds = len({one.round for one, _ in captures})
    return {
        name: rounded(sum(some) / (len(some) if name in levels else rounds), 12) if some else None
        for name, some in values.items()
    }


def _power_cap(run: StoredRun) -> Summary | None:
    if (reading := run.power_cap) is None:
        return None
    actions = [
        {"time": e.time, "host": e.host, **e.detail} for e in run.events if e.name == "power.cap"
    ]
    return {scalar.name: rounded(scalar.value) for scalar in reading.scalars} | {"actions": actions}
