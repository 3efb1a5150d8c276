"""`summary.json`. What was not measured is None."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.cost import cost
from fleetprof.analysis.findings import Finding, rounded
from fleetprof.analysis.hottest import hottest
from fleetprof.model.run import Capture, Execution, HostRecord, StoredRun
from fleetprof.model.selection import Selection
from fleetprof.protocol.causes import WORST_FIRST
from fleetprof.store import outcome
from fleetprof.store.blame import counts
from fleetprof.store.manifest import FORMAT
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
    by_host: defaultdict[str, defaultdict[str | None, list[Execution]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for unit in outcome.final_units(run.executions):
        by_host[unit.host][unit.app].append(unit)
    selection = Selection(run)
    return {
        "format": FORMAT,
        "id": run.id,
        "tag": run.tag,
        "status": run.status,
        "exit": int(outcome.exit_code(run)) if run.status != "running" else None,
        "folder": str(run.folder.resolve()),
        "start_skew_ms": run.start_skew_ms,
        "hosts": {
            name: _host(run, host, by_host[name], selection) for name, host in run.hosts.items()
        },
        "windows": [
            {"id": w.id, "name": w.name, "labels": w.labels, "seconds": rounded(w.end - w.start)}
            for w in run.windows
        ],
        "findings": [finding.as_json() for finding in findings],
        "hottest": [
            {
                "function": f.function,
                "app": f.app,
                "seconds": rounded(f.seconds),
                "share": rounded(f.share),
            }
            for f in hottest(run)
        ],
        "comparisons": [comparison.as_json() for comparison in comparisons],
        "overhead": overhead and overhead.as_json(),
        "cost": cost(run),
        "power_cap": _power_cap(run),
        "warnings": run.warnings,
    }


def _host(
    run: StoredRun, host: HostRecord, units: dict[str | None, list[Execution]], selection: Selection
) -> Summary:
    return {
        "status": host.status,
        "error": host.error,
        "clean": host.clean,
        "clock_offset_ms": host.clock_offset_ms,
        "clock_error_ms": host.clock_error_ms,
        "collectors": _collectors(units.get(None, []), selection),
        "apps": {
            name: _app(run, name, units[name], selection) for name in run.apps if name in units
        },
    }


def _app(run: StoredRun, name: str, units: list[Execution], selection: Selection) -> Summary:
    def blame(unit: Execution) -> tuple[int, bool, float]:
        status = unit.status if counts(unit) else "ok"
        return WORST_FIRST.index(status), unit.exit is None, unit.end or 0

    worst = min(units, key=blame)
    measured = list(filter(selection.takes, units)) or units
    # One that was cut short would pull the means down.
    measured = [unit for unit in measured if unit.status == "ok"] or measured
    rounds: defaultdict[str | None, list[Execution]] = defaultdict(list)
    for unit in measured:
        if unit.start is not None and unit.end is not None:
            rounds[unit.round].append(unit)
    spans = [
        max(u.end or 0 for u in some) - min(u.start or 0 for u in some) for some in rounds.values()
    ]
    metrics = {}
    for metric in run.apps[name].metrics:
        values = [
            value for unit in measured if (value := unit.metrics.get(metric.name)) is not None
        ]
        metrics[metric.name] = rounded(fmean(values), 12) if values else None
    app: Summary = {
        "status": worst.status if counts(worst) else "ok",
        "exit": worst.exit,
        "reason": worst.reason if counts(worst) else None,
        "seconds": rounded(fmean(spans)) if spans else None,
        "metrics": metrics,
        "collectors": _collectors(units, selection),
    }
    if run.apps[name].kind == "mpi":
        ranks = sorted((u for u in units if u.rank is not None), key=blame, reverse=True)
        app["ranks"] = {str(u.rank): _outcome(u) for u in sorted(ranks, key=lambda u: u.rank or 0)}
    if run.apps[name].kind == "pool":
        tasks = [unit for unit in units if unit.rank is None]
        app["tasks"] = dict(Counter(unit.status for unit in tasks))
        bad = [unit for unit in tasks if unit.status != "ok"][:_MOST_FAILURES]
        app["failed_tasks"] = {unit.task: _outcome(unit) for unit in bad}
    return app


def _outcome(unit: Execution) -> Summary:
    return {
        "status": unit.status,
        "exit": unit.exit,
        "reason": unit.reason,
        "seconds": rounded(unit.seconds),
    }


def _collectors(units: list[Execution], selection: Selection) -> Summary:
    captures: defaultdict[str, list[tuple[Execution, Capture]]] = defaultdict(list)
    for unit in units:
        for capture in unit.captures:
            captures[capture.collector].append((unit, capture))
    return {name: _collector(some, selection) for name, some in captures.items()}


def _collector(captures: list[tuple[Execution, Capture]], selection: Selection) -> Summary:
    readings = [capture.reading for _, capture in captures]
    counted = [p.sample_count or 0 for r in readings for p in r.profiles if len(p.samples)]
    costs = [capture.cpu_seconds for _, capture in captures if capture.cpu_seconds is not None]
    status = min((reading.status for reading in readings), key=_COLLECTOR_WORST_FIRST.index)
    notes = dict.fromkeys(note for one in readings if one.status == status for note in one.notes)
    return {
        "status": status,
        "samples": sum(counted) if counted else None,
        "cpu_seconds": rounded(sum(costs)) if costs else None,
        "notes": list(notes)[:5],
        "totals": _totals([pair for pair in captures if selection.takes(pair[0])]),
    }


def _totals(captures: list[tuple[Execution, Capture]]) -> dict[str, float | None]:
    """Of a mean round. FloatArray add up over ranks and tasks, and levels are averaged."""
    values: defaultdict[str, list[float]] = defaultdict(list)
    levels = set()
    for unit, capture in captures:
        # Ranks run side by side, so their memory and bandwidth add up too.
        additive = ("B", "B/s") if unit.task is None else ()
        gauges = (series for series in capture.reading.series if series.kind == "gauge")
        levels |= {series.name for series in gauges if series.unit not in additive}
        for scalar in totals(unit, capture):
            values[scalar.name] += [] if scalar.value is None else [scalar.value]
            levels |= {scalar.name} if is_ratio(scalar) else set()
    rounds = len({unit.round for unit, _ in captures})
    return {
        metric: rounded(sum(some) / (len(some) if metric in levels else rounds), 12)
        if some
        else None
        for metric, some in values.items()
    }


def _power_cap(run: StoredRun) -> Summary | None:
    if (reading := run.power_cap) is None:
        return None
    actions = [
        {"time": e.time, "host": e.host, **e.detail} for e in run.events if e.name == "power.cap"
    ]
    return {scalar.name: rounded(scalar.value) for scalar in reading.scalars} | {"actions": actions}
