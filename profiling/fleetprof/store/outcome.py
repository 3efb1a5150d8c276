"""How a run went, from how its parts did."""

from collections import Counter
from collections.abc import Iterable

from fleetprof.errors import ExitCode
from fleetprof.model.run import Execution, StoredRun
from fleetprof.protocol import causes
from fleetprof.protocol.events import Ending
from fleetprof.store.blame import counts, reclassify
from fleetprof.store.entries import Outcome, TaskCancelled, TaskUnsent
from fleetprof.store.log import Log
from fleetprof.store.manifest import Manifest

WORST_FIRST = causes.WORST_FIRST


def final_units(units: Iterable[Execution]) -> list[Execution]:
    """Without the attempts at a task that a later one replaced."""
    units = list(units)
    last = {
        (u.app, u.round, u.task): u.attempt for u in sorted(units, key=_attempt) if u.attempt > 1
    }
    return [
        unit for unit in units if last.get((unit.app, unit.round, unit.task), 1) == unit.attempt
    ]


def _attempt(unit: Execution) -> int:
    return unit.attempt


def has_gaps(run: StoredRun) -> bool:
    readings = (capture.reading for unit in run.executions for capture in unit.captures)
    return any(reading.status in ("failed", "damaged") for reading in readings)


def judge(run: StoredRun, manifest: Manifest, log: Log, endings: list[Ending]) -> None:
    outcomes = log.all(Outcome)
    reclassify(run, log, endings)
    units = [unit for unit in final_units(run.executions) if unit.app]
    statuses = {unit.status for unit in units if counts(unit)}
    hosts = run.hosts.values()
    is_partial = has_gaps(run) or any(host.status != "ok" or not host.complete for host in hosts)
    is_short = _note_shortfall(run, manifest, units, log.all(TaskCancelled))
    for unit in units:
        if unit.status in ("failed", "timeout") and run.hosts[unit.host].status == "ok":
            run.hosts[unit.host].status = "failed"
    timed_out = any(ending["status"] == "timeout" for ending in endings)
    if not outcomes:
        run.status = "running"
    elif any(entry["interrupted"] for entry in outcomes):
        run.status = "interrupted"
    elif (
        statuses & {"failed", "timeout"}
        or timed_out
        or outcomes[0].get("failed")
        or log.all(TaskUnsent)
    ):
        run.status = "failed"
    elif is_partial or "lost" in statuses:
        run.status = "partial"
    elif "killed" in statuses or (is_short and not outcomes[0].get("complete")):
        run.status = "interrupted"
    if timed_out:
        run.warnings.insert(
            0, f"the run reached its timeout of {manifest['timeout']:g} s. Raise `timeout`."
        )


def _note_shortfall(
    run: StoredRun, manifest: Manifest, units: list[Execution], cancelled: list[TaskCancelled]
) -> bool:
    before = len(run.warnings)
    rounds = {unit.round for unit in units if unit.start is not None}
    if 0 < len(rounds) < len(manifest["rounds"]):
        run.warnings.append(f"only {len(rounds)} of {len(manifest['rounds'])} rounds were begun.")
    ran = Counter(unit.app for unit in units if unit.task is not None and unit.rank is None)
    ran.update(entry["app"] for entry in cancelled)
    for name, app in manifest["apps"].items():
        if (missing := app["tasks"] * max(1, len(rounds)) - ran[name]) > 0:
            run.warnings.append(f"{name}: no result came for {missing:,} of its tasks.")
    return len(run.warnings) > before


def exit_code(run: StoredRun) -> ExitCode:
    """For a command that was not itself interrupted."""
    if any(host.clean is False for host in run.hosts.values()):
        return ExitCode.NOT_CLEAN
    has_failed = any(
        u.status in ("failed", "timeout") for u in final_units(run.executions) if u.app
    )
    if run.status == "failed" or has_failed:
        return ExitCode.APP_FAILED
    return ExitCode.OK if run.status == "ok" else ExitCode.PARTIAL
