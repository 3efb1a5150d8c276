"""`summary.json`. What was not measured is None."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from fleetprof.analysis.comparison import Comparison
from fleetprof.analysis.cost import cost
from fleetprof.analysis.finding import Finding, rounded
from fleetprof.analysis.hottest import hottest
from fleetprof.formats.counters import DERIVED
from fleetprof.model.run import Capture, Execution, HostRecord, StoredRun
from fleetprof.store import outcome
from fleetprof.store.blame import counts
from fleetprof.store.manifest import FORMAT
from fleetprof.store.totals import totals

Summary = dict[str, Any]
_COLLECTOR_WORST_FIRST = ("failed", "damaged", "ok", "empty", "skipped")
_WITH_COUNTERS = ("perf-stat", "tsc", "rapl", "resctrl")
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
    warmups = {window.id for window in run.windows if window.warmup or not window.profiled}
    return {
        "format": FORMAT,
        "id": run.id,
        "tag": run.tag,
        "status": run.status,
        "exit": int(outcome.exit_code(run)) if run.status != "running" else None,
        "folder": str(run.folder.resolve()),
        "start_skew_ms": run.start_skew_ms,
        "hosts": {
            name: _host(run, host, by_host[name], warmups) for name, host in run.hosts.items()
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
    run: StoredRun, host: HostRecord, units: dict[str | None, list[Execution]], warmups: set[str]
) -> Summary:
    return {
        "status": host.status,
        "error": host.error,
        "clean": host.clean,
        "clock_offset_ms": host.clock_offset_ms,
        "clock_error_ms": host.clock_error_ms,
        "collectors": _collectors(units.get(None, []), warmups),
        "apps": {name: _app(run, name, units[name], warmups) for name in run.apps if name in units},
    }


def _app(run: StoredRun, name: str, units: list[Execution], warmups: set[str]) -> Summary:
    def blame(unit: Execution) -> tuple[int, bool, float]:
        status = unit.status if counts(unit) else "ok"
        return outcome.WORST_FIRST.index(status), unit.exit is None, unit.end or 0

    worst = min(units, key=blame)
    measured = [unit for unit in units if unit.round not in warmups] or units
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
        "collectors": _collectors(units, warmups),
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


def _collectors(units: list[Execution], warmups: set[str]) -> Summary:
    captures: defaultdict[str, list[tuple[Execution, Capture]]] = defaultdict(list)
    for unit in units:
        for capture in unit.captures:
            captures[capture.collector].append((unit, capture))
    return {name: _collector(name, some, warmups) for name, some in captures.items()}


def _collector(name: str, captures: list[tuple[Execution, Capture]], warmups: set[str]) -> Summary:
    readings = [capture.reading for _, capture in captures]
    counted = [r.stacks.sample_count for r in readings if r.stacks and len(r.stacks.samples)]
    costs = [capture.cpu_seconds for _, capture in captures if capture.cpu_seconds is not None]
    status = min((reading.status for reading in readings), key=_COLLECTOR_WORST_FIRST.index)
    found: Summary = {
        "status": status,
        "samples": sum(counted) if counted else None,
        "cpu_seconds": rounded(sum(costs)) if costs else None,
        "notes": list(dict.fromkeys(n for r in readings if r.status == status for n in r.notes))[
            :5
        ],
    }
    if name in _WITH_COUNTERS:
        values: defaultdict[str, list[float]] = defaultdict(list)
        for unit, capture in captures:
            for scalar in totals(unit, capture) if unit.round not in warmups else ():
                values[scalar.name] += [] if scalar.value is None else [scalar.value]
        rounds = len({unit.round for unit, _ in captures if unit.round not in warmups})
        found["totals"] = {
            metric: rounded(fmean(some) if metric in DERIVED else sum(some) / rounds, 12)
            if some
            else None
            for metric, some in values.items()
        }
    return found


def _power_cap(run: StoredRun) -> Summary | None:
    reading = next((one.reading for one in run.cluster if one.collector == "power-cap"), None)
    if reading is None:
        return None
    actions = [
        {"time": e.time, "host": e.host, **e.detail} for e in run.events if e.name == "power.cap"
    ]
    return {scalar.name: rounded(scalar.value) for scalar in reading.scalars} | {"actions": actions}
