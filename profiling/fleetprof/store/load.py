"""A run, read from its raw files alone, so that a better reader mends old runs too."""

import contextlib
import gc
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from fleetprof.errors import UsageError
from fleetprof.model.readings import Event
from fleetprof.model.run import AppRecord, Execution, HostRecord, Metric, StoredRun, Window
from fleetprof.store import outcome
from fleetprof.store.clocks import HostClock
from fleetprof.store.cluster import add_cluster_metrics
from fleetprof.store.journals import HostJournal
from fleetprof.store.log import ENDED_BY_KILL_STRAGGLERS, Entry, log_path, read_entries
from fleetprof.store.manifest import MANIFEST, Manifest, read_manifest
from fleetprof.text import by_outcome

Log = defaultdict[str, list[Entry]]


def load_run(folder: Path) -> StoredRun:
    manifest = read_manifest(folder)
    run = StoredRun(manifest["id"], folder, manifest["created"], tag=manifest.get("tag"))
    run.command = manifest.get("command", [])
    try:
        with _without_collecting():
            (_load_imported if "imported" in manifest else _load_recorded)(run, manifest)
    except (KeyError, TypeError) as error:
        raise UsageError(f"{folder / MANIFEST} is damaged ({error!r}). Restore it.") from error
    return run


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Nothing that is read is garbage, but the collector would look through it again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _load_imported(run: StoredRun, manifest: Manifest) -> None:
    from fleetprof.store.importing import imported_units

    run.executions = imported_units(run.folder, manifest["imported"], run.stacks)
    for unit in run.executions:
        run.hosts.setdefault(unit.host, HostRecord(unit.host))
        if unit.app:
            run.apps.setdefault(unit.app, AppRecord(unit.app, "imported"))
    run.status = "partial" if outcome.has_gaps(run) else "ok"


def _load_recorded(run: StoredRun, manifest: Manifest) -> None:
    log: Log = defaultdict(list)
    by_host: defaultdict[str, Log] = defaultdict(lambda: defaultdict(list))
    for entry in read_entries(log_path(run.folder)):
        (by_host[entry["host"]] if "host" in entry else log)[entry["e"]].append(entry)
    for name, app in manifest["apps"].items():
        metrics = [
            Metric(key, rule["better"], rule["unit"]) for key, rule in app["metrics"].items()
        ]
        run.apps[name] = AppRecord(name, app["kind"], metrics)
    journals = {name: _load_host(run, manifest, name, by_host[name]) for name in manifest["hosts"]}
    for journal in journals.values():
        journal.add_captures()
    _forget_neighbours(run, manifest)
    _add_unstarted(run, manifest, log)
    run.windows = _windows(run, log, journals)
    run.events += [Event(entry["t"], "phase", {"phase": entry["phase"]}) for entry in log["phase"]]
    for pool in log["pool"]:
        slots = pool["slots"].items()
        run.events += [
            Event(pool["t"], "pool", {"slots": n}, host, pool["app"]) for host, n in slots
        ]
    run.events.sort(key=lambda event: event.time)
    run.start_skew_ms = _skew(log["wave"], journals)
    told = ((host, text) for host, one in journals.items() for text in one.warnings)
    run.warnings += [entry["text"] for entry in log["warning"]] + by_outcome(told)[:100]
    add_cluster_metrics(run, manifest.get("power_cap"))
    run.warnings += [f"{one['app']}: task {one['task']} was cancelled." for one in log["cancelled"]]
    outcome.judge(run, manifest, log, [one.ending for one in journals.values()])
    if run.status == "ok" and _was_cut_short(run, manifest, journals):
        run.status = "interrupted"


def _load_host(run: StoredRun, manifest: Manifest, name: str, log: Log) -> HostJournal:
    planned = manifest["hosts"][name]
    record = run.hosts[name] = HostRecord(name, facts=planned["facts"])
    if syncs := log["clock"]:
        record.clock_offset_ms = round(1e3 * syncs[0]["offset"], 4)
        record.clock_error_ms = round(1e3 * syncs[0]["error"], 4)
    journal = HostJournal(run, manifest, record, HostClock(syncs))
    record.complete = bool(log["collected"])
    journal.read()
    troubles = [entry["text"] for entry in log["trouble"] if not record.complete][-1:]
    if journal.finished and not record.clean:
        troubles += [
            f"{one['command']} (pid {one['pid']}) would not end."
            for one in journal.finished["left"]
        ]
        troubles += journal.finished["failures"]
    if log["unverified"] and not journal.finished:
        record.clean = False
    record.error = " ".join(map(str, troubles + journal.problems)) or None
    if planned.get("unreachable"):
        record.status, record.error = "unreachable", planned["unreachable"]
    elif log["trouble"] and not record.complete and log["trouble"][-1]["lost"]:
        record.status = "lost"
    elif record.error:
        record.status = "failed"
    run.events += [Event(e["t"], "host." + e["e"], {}, name) for e in log["silent"] + log["back"]]
    return journal


def _forget_neighbours(run: StoredRun, manifest: Manifest) -> None:
    """Hosts that are one machine would each report the others' apps as foreign load."""
    kernels = Counter(host["kernel_id"] for host in manifest["hosts"].values())
    for unit in run.executions:
        if unit.app is None and kernels[manifest["hosts"][unit.host]["kernel_id"]] > 1:
            for reading in (one.reading for one in unit.captures if one.collector == "system"):
                reading.series = [one for one in reading.series if one.metric != "cpu.others"]
                reading.scalars = []


def _add_unstarted(run: StoredRun, manifest: Manifest, log: Log) -> None:
    seen = {(unit.host, unit.app, unit.round) for unit in run.executions}
    last_round = log["round"][-1]["id"] if log["round"] else None
    for name, app in manifest["apps"].items():
        for host in app["hosts"] if app["kind"] != "pool" and log["outcome"] else ():
            if (host, name, last_round) not in seen:
                folder = run.folder / "hosts" / host / name / (last_round or "")
                unit = Execution(host, name, folder, "killed", "never started", round=last_round)
                unit.status = "killed" if run.hosts[host].complete else "lost"
                run.executions.append(unit)


def _was_cut_short(run: StoredRun, manifest: Manifest, journals: dict[str, HostJournal]) -> bool:
    """For a run in which no app's own end would show it."""
    if manifest["has_natural_end"]:
        return False
    endings = {host: journal.ending or {} for host, journal in journals.items()}
    killed = {host for host, ending in endings.items() if ending.get("status") == "killed"}
    if manifest["seconds"] is None:
        return any(endings[host].get("reason") == ENDED_BY_KILL_STRAGGLERS for host in killed)
    last = {unit.host: unit.seconds or 0 for unit in run.executions if unit.app is None}
    return any(last.get(host, 0) < manifest["seconds"] * len(manifest["rounds"]) for host in killed)


def _windows(run: StoredRun, log: Log, journals: dict[str, HostJournal]) -> list[Window]:
    windows = []
    by_round: defaultdict[str | None, list[Execution]] = defaultdict(list)
    for unit in run.executions:
        if unit.app and unit.start is not None and unit.end is not None:
            by_round[unit.round].append(unit)
    for entry in log["round"]:
        units = by_round[entry["id"]]
        measured = [u for u in units if run.apps[u.app or ""].kind != "service"] or units
        if measured:
            start, end = min(u.start or 0 for u in measured), max(u.end or 0 for u in measured)
            window = Window(entry["id"], "round", start, end, entry["labels"], is_round=True)
            window.variant, window.warmup = entry["variant"], entry["warmup"]
            window.profiled = entry["profiled"]
            windows.append(window)
    last = max((unit.end for unit in run.executions if unit.end is not None), default=0.0)
    closed = {entry["id"]: entry["t"] for entry in log["end"]}
    for entry in log["begin"]:
        id, spans = entry["id"], {}
        for host, journal in journals.items():
            if begun := journal.marks.get((id, True)):
                ended = journal.marks.get((id, False), {}).get("at", closed.get(id, last))
                spans[host] = (begun["at"], max(begun["at"], ended))
        starts, ends = zip(*spans.values(), strict=True) if spans else ([entry["t"]], [entry["t"]])
        window = Window(id, entry["name"], min(starts), max(ends), entry["labels"], entry["parent"])
        window.spans = spans
        for host, journal in journals.items():
            first = journal.marks.get((id, True), {}).get("output", {})
            last_sizes = journal.marks.get((id, False), {}).get("output", {})
            for unit, sizes in first.items():
                window.output[host, unit] = list(
                    zip(sizes, last_sizes.get(unit, [None] * 2), strict=True)
                )
        windows.append(window)
    return windows


def _skew(waves: list[Entry], journals: dict[str, HostJournal]) -> float | None:
    """The widest spread among apps that were released together."""
    spreads = []
    for wave in waves:
        starts = [
            journals[host].starts.get(unit) for host, ids in wave["units"].items() for unit in ids
        ]
        if known := [start for start in starts if start is not None]:
            spreads.append(max(known) - min(known))
    return round(1e3 * max(spreads), 3) if spreads else None
