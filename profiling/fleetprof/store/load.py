"""A run, read from its raw files alone, so that a better reader mends old runs too."""

import contextlib
import gc
from collections import Counter
from itertools import product
from pathlib import Path

from fleetprof.model.accounts import settle_accounts
from fleetprof.model.readings import Event
from fleetprof.model.run import AppRecord, Execution, GateSettings, HostRecord, StoredRun, Window
from fleetprof.model.selection import grouped
from fleetprof.protocol.events import leftovers
from fleetprof.store import entries, outcome
from fleetprof.store.captures import HostClock
from fleetprof.store.cluster import add_cluster_metrics
from fleetprof.store.gaps import note_gaps
from fleetprof.store.homecoming import homecoming
from fleetprof.store.journals import HostJournal
from fleetprof.store.log import Log, has_controller
from fleetprof.store.manifest import Header, Manifest, read_header, read_manifest
from fleetprof.store.masks import mask_run
from fleetprof.store.metrics import read_metrics
from fleetprof.store.names import read_names
from fleetprof.store.unnamed import note_unnamed
from fleetprof.store.windows import opened_windows
from fleetprof.symbols.demangling import demangler
from fleetprof.symbols.namesakes import qualify
from fleetprof.text import by_outcome

_UNFOLLOWED = (
    "the run has no controller, so what is shown as lost or failed may still be running. "
    "`status` asks the hosts, and `collect` finishes the run."
)


def load_run(folder: Path, thorough: bool = False) -> StoredRun:
    """`thorough`: check even large files on which no figure rests, which may take minutes."""
    header, manifest = read_header(folder), read_manifest(folder)
    run = StoredRun(header["id"], folder, header["created"], tag=header["tag"])
    run.command, run.commit = _command_line(header), header.get("commit")
    with contextlib.ExitStack() as stack:
        if gc.isenabled():  # nothing that is read is garbage, yet it would be scanned many times
            gc.disable()
            stack.callback(gc.enable)
        stack.callback(demangler.close)
        read_names(run)
        if manifest:
            _load_recorded(run, manifest, thorough)
        else:
            _load_imported(run, header)
        note_unnamed(run)
        qualify(run)
        mask_run(run)
    return run


def _load_imported(run: StoredRun, manifest: Header) -> None:
    from fleetprof.store.importing import imported_units

    run.executions = imported_units(run.folder, manifest["imported"], run.stacks)
    for unit in run.executions:
        run.hosts.setdefault(unit.host, HostRecord(unit.host))
        if unit.app:
            run.apps.setdefault(unit.app, AppRecord(unit.app, "imported"))
    note_gaps(run)
    run.status = "partial" if outcome.has_gaps(run) else "ok"


def _command_line(header: Header) -> list[str]:
    """With the program's name, which format 1 did not keep."""
    words = header["command"]
    if words[:1] == ["--search-root"]:  # which scripts/inv adds
        return ["fleetprof", *words[2:]]
    program = header.get("program", "fleetprof" if words[:1] in (["run"], ["import"]) else "")
    return [program, *words] if program else words


def _load_recorded(run: StoredRun, manifest: Manifest, thorough: bool) -> None:
    log = Log(run.folder)
    if gate := manifest.get("gate"):
        run.gate = GateSettings(gate["limit"], gate["fail_inconclusive"])
    for name, app in manifest["apps"].items():
        run.apps[name] = AppRecord(name, app["kind"], decides=app.get("decides", True))
    is_live = not log.all(entries.Outcome) and has_controller(run.folder)
    journals = {
        name: _load_host(run, manifest, name, log, is_live, thorough) for name in manifest["hosts"]
    }
    settle_accounts(run)
    _forget_neighbours(run, manifest)
    _add_unstarted(run, manifest, log)
    run.windows = _rounds(run, log) + opened_windows(run, log, journals)
    run.unbegun = _unbegun(run, manifest)
    run.order = {one["id"]: index for index, one in enumerate(manifest["rounds"])}
    for phase in log.all(entries.Phase):
        run.events.append(Event(phase["t"], "phase", {"phase": phase["phase"]}))
    for pool in log.all(entries.PoolBegun):
        for host, slots in pool["slots"].items():
            run.events.append(Event(pool["t"], "pool", {"slots": slots}, host, pool["app"]))
    run.events.sort(key=lambda event: event.time)
    run.start_skew_ms = _skew(log.all(entries.Wave), journals)
    told = ((host, text) for host, one in journals.items() for text in one.warnings)
    run.warnings += [entry["text"] for entry in log.all(entries.Warned)] + by_outcome(told)[:100]
    endings = {host: one.ending for host, one in journals.items() if one.ending}
    outcome.reclassify(run, log, endings)
    read_metrics(run, (one for host in journals.values() for one in host.outputs), manifest["apps"])
    note_gaps(run)
    add_cluster_metrics(run, manifest["power_cap"])
    for one in log.all(entries.TaskCancelled):
        run.warnings.append(f"{one['app']}: task {one['task']} was cancelled.")
    outcome.judge(run, manifest, log, endings)
    if run.status == "running" and not is_live:
        run.warnings.insert(0, _UNFOLLOWED)


def _load_host(
    run: StoredRun, manifest: Manifest, name: str, log: Log, is_live: bool, thorough: bool
) -> HostJournal:
    planned = manifest["hosts"][name]
    record = run.hosts[name] = HostRecord(name, facts=planned["facts"])
    record.variables, record.kernel_id = planned["vars"], planned["kernel_id"]
    if syncs := log.all(entries.Clock, name):
        record.clock_offset_ms = round(1e3 * syncs[0]["offset"], 4)
        record.clock_error_ms = round(1e3 * syncs[0]["error"], 4)
    record.complete = bool(log.all(entries.Collected, name))
    changes = log.all(entries.HostChange, name)
    record.is_gone = any(one["e"] in ("gone", "removed") for one in changes)
    record.lost_at = _lost_at(log, name)
    journal = HostJournal(run, manifest, record, HostClock(syncs))
    if record.complete:
        journal.flaws.check(run.folder / "hosts" / name, planned.get("checksums", {}), thorough)
    journal.read(is_live and not record.complete and not log.all(entries.HostTrouble, name))
    last_trouble = [] if record.complete else log.all(entries.HostTrouble, name)[-1:]
    troubles = [entry["text"] for entry in last_trouble]
    troubles += leftovers(journal.finished) if journal.finished else []
    if any(one["e"] == "unverified" for one in changes) and not journal.finished:
        record.clean = False
    home = homecoming(log, name, planned["folder"])
    journal.warnings += home.warnings
    troubles += home.problems
    record.clean = record.clean and home.is_clean
    record.error = " ".join(troubles + journal.problems) or None
    if "unreachable" in planned:
        record.status, record.error = "unreachable", planned["unreachable"]
    elif last_trouble and last_trouble[0]["lost"]:
        record.status = "lost"
    elif record.error:
        record.status = "failed"
    run.events += [
        Event(e["t"], "host." + e["e"], {}, name) for e in changes if e["e"] in ("silent", "back")
    ]
    return journal


def _lost_at(log: Log, host: str) -> float | None:
    """When the silence began that the run's controller gave up on. A `collect` does not count."""
    ends = [one["t"] for one in log.all(entries.Outcome)]
    ends += [one["t"] for one in log.all(entries.Collected, host)]
    ends += [one["t"] for one in log.all(entries.Phase) if one["phase"] == "wait"]
    troubles = (one for one in log.all(entries.HostTrouble, host) if one["lost"])
    given_up = next((one["t"] for one in troubles if not ends or one["t"] < min(ends)), None)
    if given_up is None:
        return None
    changes = [one for one in log.all(entries.HostChange, host) if one["t"] <= given_up]
    return changes[-1]["t"] if changes and changes[-1]["e"] == "silent" else given_up


def _forget_neighbours(run: StoredRun, manifest: Manifest) -> None:
    """Hosts that are one machine would each report the others' apps as foreign load."""
    kernels = Counter(host["kernel_id"] for host in manifest["hosts"].values())
    for unit in run.executions:
        if unit.app is None and kernels[manifest["hosts"][unit.host]["kernel_id"]] > 1:
            for reading in (one.reading for one in unit.captures):
                for series in (one for one in reading.series if one.metric == "cpu.others"):
                    run.hosts[unit.host].cpu_outside = series
                reading.series = [one for one in reading.series if one.metric != "cpu.others"]
                reading.scalars = [one for one in reading.scalars if one.metric != "other"]


def _add_unstarted(run: StoredRun, manifest: Manifest, log: Log) -> None:
    """Of the rounds that may have been cut short: those that failed, and the last."""
    seen = {(unit.host, unit.app, unit.round) for unit in run.executions}
    failed = {unit.round for unit in run.executions if unit.status in ("failed", "timeout")}
    begun: list[tuple[str | None, str | None]]
    begun = [(one["id"], one["variant"]) for one in log.all(entries.RoundBegun)]
    rounds = [one for one in begun[:-1] if one[0] in failed] + (begun[-1:] or [(None, None)])
    for (id, variant), (name, app) in product(rounds, manifest["apps"].items()):
        hosts = app.get("hosts_by_variant", {}).get(variant or "", app["hosts"])
        for host in hosts if app["kind"] != "pool" and log.all(entries.Outcome) else ():
            if (host, name, id) not in seen:
                folder = run.folder / "hosts" / host / name / (id or "")
                unit = Execution(host, name, folder, "killed", "never started", round=id)
                unit.status = "killed" if run.hosts[host].complete else "lost"
                run.executions.append(unit)


def _unbegun(run: StoredRun, manifest: Manifest) -> dict[str | None, str | None]:
    """Format 1 has a planned round's variant only in its id: "repeat-2,threads=4"."""
    begun = run.variants
    return {
        id: one.get("variant", id.partition(",")[2] or None)
        for one in manifest["rounds"]
        if (id := one["id"]) and one["profiled"] and id not in begun
    }


def _rounds(run: StoredRun, log: Log) -> list[Window]:
    windows = []
    timed = (unit for unit in run.executions if unit.app and unit.seconds is not None)
    by_round = grouped(timed, lambda unit: unit.round)
    for entry in log.all(entries.RoundBegun):
        units = by_round[entry["id"]]
        measured = [u for u in units if run.apps[u.app or ""].kind != "service"] or units
        if measured:
            start, end = min(u.start or 0 for u in measured), max(u.end or 0 for u in measured)
            window = Window(entry["id"], "round", start, end, entry["labels"], is_round=True)
            window.variant, window.warmup = entry["variant"], entry["warmup"]
            window.profiled = entry["profiled"]
            windows.append(window)
    return windows


def _skew(waves: list[entries.Wave], journals: dict[str, HostJournal]) -> float | None:
    """The widest spread among apps that were released together."""
    spreads = []
    for wave in waves:
        starts = (journals[h].starts.get(unit) for h, ids in wave["units"].items() for unit in ids)
        if known := list(filter(None, starts)):
            spreads.append(max(known) - min(known))
    return round(1e3 * max(spreads), 3) if spreads else None
