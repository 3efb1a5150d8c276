"""`summary.json`. What was not measured is None."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from fleetprof.analysis.account.shares import shares_of
from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.cost import cost
from fleetprof.analysis.cpu_time import HotFunction, hottest
from fleetprof.analysis.findings import Finding, for_json, rounded
from fleetprof.analysis.offered import offered_load
from fleetprof.analysis.processes import attached_hosts, observed_hosts
from fleetprof.analysis.stats import sum_of_known
from fleetprof.analysis.windows import Repeated, repeated_windows
from fleetprof.model.figures import AppFigures, app_figures, host_figures
from fleetprof.model.readings import Note, Quality, Reading, worst
from fleetprof.model.run import (
    AppRecord,
    Capture,
    Execution,
    HostRecord,
    Recorded,
    StoredRun,
    Window,
)
from fleetprof.model.selection import (
    Selection,
    captures_of,
    cpu_seconds_of,
    grouped,
    mark,
    over_rounds,
)
from fleetprof.model.window_names import variant_labels
from fleetprof.protocol.causes import WORST_FIRST
from fleetprof.report.failures import failures
from fleetprof.report.look import pictures, process_list
from fleetprof.report.typical_time import typical_time
from fleetprof.store.gaps import caveats
from fleetprof.store.manifest import FORMAT
from fleetprof.store.outcome import exit_code, final_units, is_fault
from fleetprof.store.totals import is_ratio, totals

Summary = dict[str, Any]
_Part = tuple[Execution, Window | None]  # a whole host's recording is cut to each round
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
    parts, labels = selection.by_variant(), variant_labels(run)
    # No round gave a figure over all variants, so a sweep has its figures only under `variants`.
    nothing = Selection(run, rounds=())
    overall = nothing if labels else selection
    failed = selection.failed_rounds
    observed, attached = observed_hosts(run), attached_hosts(run)
    hosts = {name: _host(host, by_host[name], overall) for name, host in run.hosts.items()}
    for one in observed:
        hosts[one.host]["processes"] = process_list(one)
    for one in attached:
        for app, own in grouped(one.processes, lambda process: process.app).items():
            hosts[one.host]["apps"][app]["processes"] = process_list(one._replace(processes=own))
    hot = list(map(_hot, hottest(run)))
    hot_in = grouped(hot, lambda one: one["variant"])
    return {
        "format": FORMAT,
        "id": run.id,
        "tag": run.tag,
        "commit": run.commit,
        "status": run.status,
        "exit": int(exit_code(run)) if run.status != "running" else None,
        "folder": str(run.folder.resolve()),
        "start_skew_ms": run.start_skew_ms,
        "hosts": hosts,
        "pictures": pictures(run, observed or attached),
        "apps": _apps(overall),
        "variants": [
            _variant(name, own, parts.get(name, nothing), failed[name], hot_in[name])
            for name, own in labels.items()
        ],
        "accounts": for_json(tuple(shares_of(run))),
        "offered_load": for_json(offered_load(run)),
        "windows": list(map(_window, run.windows)),
        "windows_by_name": list(map(_repeated, repeated_windows(run))),
        "findings": [finding.as_json() for finding in findings],
        "failures": failures(run),
        "hottest": hot,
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
        "seconds": rounded(window.seconds),
        "estimated_on": list(window.unseen_by),
        "recorded": _numbers(window.recorded),
    }


def _repeated(repeated: Repeated) -> Summary:
    return {
        "name": repeated.name,
        "iterations": len(repeated.windows),
        "left_out": repeated.left_out,
        "seconds": rounded(repeated.seconds),
        "recorded": _numbers(repeated.recorded),
    }


def _numbers(recorded: dict[str, Recorded]) -> Summary:
    return {k: one._asdict() | {"value": rounded(one.value, 15)} for k, one in recorded.items()}


def _hot(function: HotFunction) -> Summary:
    return {**for_json(function), "seconds_per_round": rounded(function.seconds_per_round)}


def _variant(
    name: str, labels: dict[str, str], part: Selection, failed: list[str], hot: list[Summary]
) -> Summary:
    by_host = grouped(final_units([*part.whole_hosts, *part.executions]), lambda one: one.host)
    return {
        "name": name,
        "labels": labels,
        "rounds": sum(id not in part.spoiled for id in part.rounds or ()),
        "failed_rounds": failed,
        "apps": _apps(part),
        "hosts": {host: _recorded(by_host[host], part) for host in part.run.hosts},
        "hottest": hot,
    }


def _apps(selection: Selection) -> Summary:
    return {name: one._asdict() | _figures(one) for name, one in app_figures(selection).items()}


def _figures(figures: AppFigures) -> Summary:
    metrics = {name: rounded(value, 12) for name, value in figures.metrics.items()}
    return {"seconds": rounded(figures.seconds), "metrics": metrics}


def _host(host: HostRecord, executions: list[Execution], selection: Selection) -> Summary:
    return {
        "status": host.status,
        "error": host.error,
        "clean": host.clean,
        "clock_offset_ms": host.clock_offset_ms,
        "clock_error_ms": host.clock_error_ms,
        **_recorded(executions, selection),
    }


def _recorded(executions: list[Execution], selection: Selection) -> Summary:
    """On one host. Statuses are of all the executions, and figures of those that count."""
    by_app = grouped(executions, lambda one: one.app)
    apps = [app for app in selection.run.apps.values() if app.name in by_app]
    parts = [(one, cut) for one in by_app[None] for cut in selection.stretches]
    return {
        "time": typical_time(([one], cut) for one, cut in parts),
        "collectors": _collectors(by_app[None], parts),
        "apps": {app.name: _app(app, by_app[app.name], selection) for app in apps},
    }


def _app(record: AppRecord, executions: list[Execution], selection: Selection) -> Summary:
    def blame(execution: Execution) -> tuple[int, bool, float]:
        status = execution.status if is_fault(execution) else "ok"
        return _APP_WORST_FIRST.index(status), execution.exit is None, execution.end or 0

    blamed = min(executions, key=blame)
    measured = list(filter(selection.takes, executions))
    counted = list(filter(selection.counts, measured))
    # A lone execution that did not finish is no mean, and has its status beside it.
    if not counted and selection.rounds is None and len({one.round for one in measured}) == 1:
        counted = measured
    app: Summary = {
        "status": blamed.status if is_fault(blamed) else "ok",
        "exit": blamed.exit,
        "reason": blamed.reason if is_fault(blamed) else None,
        **_figures(host_figures(record, counted)),
        "inexact": _metrics_with_holes(record, counted),
        "time": _time(counted),
        "collectors": _collectors(executions, [(one, None) for one in counted]),
    }
    taken = {one.round for one in counted}
    if any(one.round in taken and mark(selection.run, one) for one in measured):
        for collector in app["collectors"].values():
            collector["inexact"] = _all_partial(collector["totals"])
    if any(mark(selection.run, one) for one in counted):
        app["inexact"] = _all_partial(app["metrics"])
    if record.kind == "mpi":
        ranks = sorted((one for one in executions if one.rank is not None), key=blame, reverse=True)
        app["ranks"] = {
            str(one.rank): _outcome(one) for one in sorted(ranks, key=lambda one: one.rank or 0)
        }
    if record.kind == "pool":
        tasks = [one for one in executions if one.rank is None]
        app["tasks"] = dict(Counter(one.status for one in tasks))
        rounds = grouped(measured, lambda one: one.round)  # failed tasks used CPU time too
        used = [cpu_seconds_of(rounds[round]) for round in {one.round for one in counted}]
        known = [seconds for seconds in used if seconds is not None]
        app["cpu_seconds"] = rounded(over_rounds(known)) if used and None not in used else None
        bad = [one for one in tasks if one.status not in ("ok", "running")][:_MOST_FAILURES]
        app["failed_tasks"] = {one.task: _outcome(one) for one in bad}
    return app


def _time(counted: list[Execution]) -> Summary | None:
    """As with a collector's totals, the sum over only some of a pool's tasks is not given."""
    if any(capture.tasks and capture.reading.wall_time for _, capture in captures_of(counted)):
        return None
    return typical_time((own, None) for own in grouped(counted, lambda one: one.round).values())


def _all_partial(figures: dict[str, float | None]) -> dict[str, Quality]:
    return {name: "partial" for name, value in figures.items() if value is not None}


def _metrics_with_holes(record: AppRecord, executions: list[Execution]) -> dict[str, Quality]:
    """Those that some rounds or tasks gave, and others did not."""
    jobs = grouped((one for one in executions if one.metrics), lambda one: one.job).values()
    return {
        metric.name: "partial"
        for metric in record.metrics
        if len({all(one.metrics.get(metric.name) is None for one in job) for job in jobs}) > 1
    }


def _outcome(execution: Execution) -> Summary:
    return {
        "status": execution.status,
        "exit": execution.exit,
        "reason": execution.reason,
        "seconds": rounded(execution.seconds),
    }


def _collectors(executions: list[Execution], counted: list[_Part]) -> Summary:
    captures = grouped((capture for _, capture in captures_of(executions)), lambda c: c.collector)
    return {name: _collector(some, counted) for name, some in captures.items()}


def _collector(captures: list[Capture], counted: list[_Part]) -> Summary:
    readings, name = [capture.reading for capture in captures], captures[0].collector
    status = min((reading.status for reading in readings), key=_COLLECTOR_WORST_FIRST.index)
    notes = dict.fromkeys(note for one in readings if one.status == status for note in one.notes)
    own = [(one, c, cut) for one, cut in counted for c in one.captures if c.collector == name]
    values, inexact = _totals(own)
    known = [metric.name for one in readings for metric in one.series]
    known += [metric.name for one in readings for metric in one.scalars]
    engine = next((one.engine for one in captures if one.engine), None)
    return {
        "status": status,
        **({"engine": engine} if engine else {}),
        "samples": sum_of_known(p.sample_count for one in readings for p in one.profiles),
        "cpu_seconds": rounded(sum_of_known(capture.cpu_seconds for capture in captures)),
        "notes": sorted(notes, key=lambda note: Note.of(note).tone == "quiet")[:5],
        "totals": dict.fromkeys(known) | values,
        "inexact": inexact,
    }


def _totals(
    captures: list[tuple[Execution, Capture, Window | None]],
) -> tuple[dict[str, float | None], dict[str, Quality]]:
    """Of a typical round, and how good those are that are not exact.

    Within a round, amounts add up over ranks and tasks, and levels are averaged.
    """
    if any(capture.tasks for _, capture, _ in captures):
        return {}, {}
    qualities: defaultdict[str, set[Quality]] = defaultdict(set)
    # Only the rounds that measured each: one that did not would pull the mean down.
    values: defaultdict[str, dict[str | None, list[float]]] = defaultdict(dict)
    levels, idle = set(), []
    for execution, capture, cut in captures:
        round = cut.id if cut else execution.round
        idle += [round] if _was_idle(capture.reading) else []
        # Ranks run side by side, so their memory and bandwidth add up too.
        additive = ("B", "B/s") if execution.task is None else ()
        gauges = (series for series in capture.reading.series if series.kind == "gauge")
        levels |= {series.name for series in gauges if series.unit not in additive}
        for scalar in totals(execution, capture, cut):
            levels |= {scalar.name} if is_ratio(scalar) else set()
            if scalar.value is not None:
                qualities[scalar.name].add(scalar.quality)
                values[scalar.name].setdefault(round, []).append(scalar.value)
    parts = len({(id(one), id(cut)) for one, _, cut in captures})
    found = {}
    for name, rounds in values.items():
        if name in levels:
            each = [sum(some) / len(some) for some in rounds.values()]
        else:
            each = [sum(rounds.get(round, ())) for round in {*rounds, *idle}]
            if sum(map(len, rounds.values())) + len(idle) < parts:
                qualities[name].add("partial")
        found[name] = rounded(over_rounds(each), 12)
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
