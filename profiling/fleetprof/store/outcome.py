"""How a run went, from how its parts did."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from fleetprof.errors import ExitCode
from fleetprof.store.log import Entry
from fleetprof.store.manifest import Manifest
from fleetprof.store.model import Run, Unit

CANCELLED = "cancelled"
WORST_FIRST = ("failed", "timeout", "lost", "killed", "ok")
_KILLED = (128 + 9, 128 + 15)
_SIGNAL_SECONDS = 3.0


def final_units(units: Iterable[Unit]) -> list[Unit]:
    """Without the attempts at a task that a later one replaced."""
    units = list(units)
    last = {
        (u.app, u.round, u.task): u.attempt for u in sorted(units, key=_attempt) if u.attempt > 1
    }
    return [
        unit for unit in units if last.get((unit.app, unit.round, unit.task), 1) == unit.attempt
    ]


def _attempt(unit: Unit) -> int:
    return unit.attempt


def counts(unit: Unit) -> bool:
    """A task that the user cancelled is no fault of the run's."""
    return unit.status != "killed" or CANCELLED not in (unit.reason or "")


def has_gaps(run: Run) -> bool:
    readings = (capture.reading for unit in run.units for capture in unit.captures)
    return any(reading.status in ("failed", "damaged") for reading in readings)


def judge(
    run: Run, manifest: Manifest, log: Mapping[str, list[Entry]], endings: list[Entry | None]
) -> None:
    outcomes = log["outcome"]
    if any(one.get("interrupted") for one in outcomes) or any(map(_was_terminated, endings)):
        _excuse_terminated(run, log["phase"])
    _follow_their_jobs(run)
    _excuse_stopped(run)
    _excuse_echoes(run)
    units = [unit for unit in final_units(run.units) if unit.app]
    statuses = {unit.status for unit in units if counts(unit)}
    hosts = run.hosts.values()
    is_partial = has_gaps(run) or any(host.status != "ok" or not host.complete for host in hosts)
    is_short = _note_shortfall(run, manifest, units, log["cancelled"])
    for unit in units:
        if unit.status in ("failed", "timeout") and run.hosts[unit.host].status == "ok":
            run.hosts[unit.host].status = "failed"
    timed_out = any(ending and ending["status"] == "timeout" for ending in endings)
    if not outcomes:
        run.status = "running"
    elif any(entry.get("interrupted") for entry in outcomes):
        run.status = "interrupted"
    elif (
        statuses & {"failed", "timeout"} or timed_out or outcomes[0].get("failed") or log["failure"]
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


def _was_terminated(ending: Entry | None) -> bool:
    return "told to terminate" in str(ending and ending["reason"])


def _excuse_terminated(run: Run, phases: list[Entry]) -> None:
    """Slurm signals the apps when it signals us, so they may end before we stop them."""
    told = min((one["t"] for one in phases if one["phase"] == "finish"), default=math.inf)
    for unit in run.units:
        is_late = unit.end is not None and unit.end > told - _SIGNAL_SECONDS
        if unit.status == "failed" and unit.exit in _KILLED and is_late:
            unit.status, unit.reason = "killed", "the run was terminated"


def _job(unit: Unit) -> tuple[object, ...]:
    return unit.app, unit.round, unit.task, unit.attempt


def _follow_their_jobs(run: Run) -> None:
    """Ranks that ended because their job timed out, or was cancelled, share its outcome."""
    unwell = [unit for unit in run.units if unit.status != "ok"]
    jobs = {
        _job(u): u for u in unwell if u.rank is None and (u.status == "timeout" or not counts(u))
    }
    for unit in unwell:
        was_ended = unit.status == "killed" or unit.exit in _KILLED
        if unit.rank is not None and was_ended and (job := jobs.get(_job(unit))):
            unit.status, unit.reason = job.status, job.reason


def _excuse_stopped(run: Run) -> None:
    """A launcher takes it for a failure when we stop a rank whose time is up, and ends the rest."""
    stopped = {
        _job(u) for u in run.units if u.rank is not None and u.status == "ok" and u.exit is None
    }
    for unit in run.units if stopped else ():
        if unit.status == "failed" and unit.exit in _KILLED and _job(unit) in stopped:
            unit.status, unit.reason, unit.exit = "ok", None, None


def _excuse_echoes(run: Run) -> None:
    """When a rank fails, its launcher kills the others and fails too. The first is to blame."""
    culprits: dict[tuple[object, ...], Unit] = {}
    failed = [unit for unit in run.units if unit.status == "failed"]
    for unit in sorted(failed, key=lambda unit: (unit.exit in _KILLED, unit.end or 0)):
        if unit.rank is not None and unit.exit is not None:
            culprits.setdefault(_job(unit), unit)
    for unit in failed:
        first = culprits.get(_job(unit), unit)
        is_echo = unit.task is None if unit.rank is None else unit.exit in (*_KILLED, None)
        if is_echo and first is not unit:
            unit.status, unit.reason = "killed", f"rank {first.rank} failed on {first.host}"


def _note_shortfall(
    run: Run, manifest: Manifest, units: list[Unit], cancelled: list[Entry]
) -> bool:
    before = len(run.warnings)
    rounds = {unit.round for unit in units if unit.start is not None}
    if 0 < len(rounds) < len(manifest["rounds"]):
        run.warnings.append(f"only {len(rounds)} of {len(manifest['rounds'])} rounds were begun.")
    ran = Counter(unit.app for unit in units if unit.task is not None and unit.rank is None)
    ran.update(entry["app"] for entry in cancelled)
    for name, app in manifest["apps"].items():
        if (missing := app.get("tasks", 0) * max(1, len(rounds)) - ran[name]) > 0:
            run.warnings.append(f"{name}: no result came for {missing:,} of its tasks.")
    return len(run.warnings) > before


def exit_code(run: Run) -> ExitCode:
    """For a command that was not itself interrupted."""
    if any(host.clean is False for host in run.hosts.values()):
        return ExitCode.NOT_CLEAN
    has_failed = any(u.status in ("failed", "timeout") for u in final_units(run.units) if u.app)
    if run.status == "failed" or has_failed:
        return ExitCode.APP_FAILED
    return ExitCode.OK if run.status == "ok" else ExitCode.PARTIAL
