"""Telling the units that failed from those that were only ended because of something else."""

import math

from fleetprof.model.run import Execution, StoredRun
from fleetprof.protocol.events import Ending
from fleetprof.store.entries import Outcome, Phase
from fleetprof.store.log import Log

_KILLED = (128 + 9, 128 + 15)
_SIGNAL_SECONDS = 3.0


def counts(unit: Execution) -> bool:
    """A task that the user cancelled is no fault of the run's."""
    return unit.status != "killed" or unit.cause != "cancelled"


def reclassify(run: StoredRun, log: Log, endings: list[Ending]) -> None:
    is_interrupted = any(one["interrupted"] for one in log.all(Outcome))
    if is_interrupted or any(one["reason"]["cause"] == "terminated" for one in endings):
        _excuse_terminated(run, log.all(Phase))
    _follow_their_jobs(run)
    _excuse_stopped(run)
    _excuse_echoes(run)


def _excuse_terminated(run: StoredRun, phases: list[Phase]) -> None:
    """Slurm signals the apps when it signals us, so they may end before we stop them."""
    told = min((one["t"] for one in phases if one["phase"] == "finish"), default=math.inf)
    for unit in run.executions:
        is_late = unit.end is not None and unit.end > told - _SIGNAL_SECONDS
        if unit.status == "failed" and unit.exit in _KILLED and is_late:
            unit.status, unit.cause, unit.reason = "killed", "terminated", "the run was terminated"


def _job(unit: Execution) -> tuple[object, ...]:
    return unit.app, unit.round, unit.task, unit.attempt


def _follow_their_jobs(run: StoredRun) -> None:
    """Ranks that ended because their job timed out, or was cancelled, share its outcome."""
    unwell = [unit for unit in run.executions if unit.status != "ok"]
    jobs = {
        _job(u): u for u in unwell if u.rank is None and (u.status == "timeout" or not counts(u))
    }
    for unit in unwell:
        was_ended = unit.status == "killed" or unit.exit in _KILLED
        if unit.rank is not None and was_ended and (job := jobs.get(_job(unit))):
            unit.status, unit.cause, unit.reason = job.status, job.cause, job.reason


def _excuse_stopped(run: StoredRun) -> None:
    """A launcher takes it for a failure when we stop a rank whose time is up, and ends the rest."""
    stopped = {
        _job(u)
        for u in run.executions
        if u.rank is not None and u.status == "ok" and u.exit is None
    }
    for unit in run.executions if stopped else ():
        if unit.status == "failed" and unit.exit in _KILLED and _job(unit) in stopped:
            unit.status, unit.cause, unit.reason, unit.exit = "ok", None, None, None


def _excuse_echoes(run: StoredRun) -> None:
    """When a rank fails, its launcher kills the others and fails too. The first is to blame."""
    culprits: dict[tuple[object, ...], Execution] = {}
    failed = [unit for unit in run.executions if unit.status == "failed"]
    for unit in sorted(failed, key=lambda unit: (unit.exit in _KILLED, unit.end or 0)):
        if unit.rank is not None and unit.exit is not None:
            culprits.setdefault(_job(unit), unit)
    for unit in failed:
        first = culprits.get(_job(unit), unit)
        is_echo = unit.task is None if unit.rank is None else unit.exit in (*_KILLED, None)
        if is_echo and first is not unit:
            unit.status, unit.cause = "killed", "rank-failed"
            unit.reason = f"rank {first.rank} failed on {first.host}"
