"""How a run went: which parts failed, and which were only ended because of something else."""

import math
from collections import Counter
from operator import attrgetter

from fleetprof.errors import ExitCode
from fleetprof.model.run import Execution, StoredRun
from fleetprof.protocol.causes import Cause, Status, sentence
from fleetprof.protocol.events import Ending
from fleetprof.store.entries import Outcome, Phase, TaskCancelled, TaskUnsent
from fleetprof.store.gaps import silent_collectors
from fleetprof.store.log import Log
from fleetprof.store.manifest import Manifest
from fleetprof.text import by_outcome

_BAD = {"failed", "timeout"}
_KILLED = (128 + 9, 128 + 15)
_SIGNAL_SECONDS = 3.0


def final_units(units: list[Execution]) -> list[Execution]:
    """Without the attempts at a task that a later one replaced."""
    retries = sorted((one for one in units if one.attempt > 1), key=attrgetter("attempt"))
    last = {_job(one)[:3]: one.attempt for one in retries}
    return [one for one in units if last.get(_job(one)[:3], 1) == one.attempt]


def has_gaps(run: StoredRun) -> bool:
    readings = (capture.reading for unit in run.executions for capture in unit.captures)
    has_flaws = any(host.flaws for host in run.hosts.values())
    return has_flaws or any(reading.status in ("failed", "damaged") for reading in readings)


def reclassify(run: StoredRun, log: Log, endings: dict[str, Ending]) -> None:
    """A host may take for a failure what only followed from something else."""
    is_interrupted = any(entry["interrupted"] for entry in log.all(Outcome))
    if is_interrupted or any(one["reason"]["cause"] == "terminated" for one in endings.values()):
        _reclassify_terminated(run, log.all(Phase))
    _reclassify_overrun(run, endings)
    _follow_their_jobs(run)
    _reclassify_stopped(run)
    _reclassify_echoes(run)


def judge(run: StoredRun, manifest: Manifest, log: Log, endings: dict[str, Ending]) -> None:
    outcomes, overrun = log.all(Outcome), _overrun(run, endings)
    is_interrupted = any(entry["interrupted"] for entry in outcomes)
    units = [unit for unit in final_units(run.executions) if unit.app]
    statuses = {unit.status for unit in units if is_fault(unit)}
    hosts = run.hosts.values()
    is_partial = has_gaps(run) or any(host.status != "ok" or not host.complete for host in hosts)
    is_partial |= bool(silent_collectors(run)) or any(one.cause == "host-lost" for one in units)
    is_partial |= any(one.name == "power.cap" and not one.detail["ok"] for one in run.events)
    is_short = _note_shortfall(run, manifest, units, log.all(TaskCancelled))
    for unit in units:
        if unit.status in _BAD and run.hosts[unit.host].status == "ok":
            run.hosts[unit.host].status = "failed"
    is_unfinished = is_short and outcomes and not outcomes[0].get("complete")
    timed_out = {
        host: ending["reason"]
        for host, ending in endings.items()
        if ending["status"] == "timeout" and host not in overrun
    }
    if not outcomes:
        run.status = "running"
    elif is_interrupted:
        run.status = "interrupted"
    elif statuses & _BAD or timed_out or outcomes[0].get("failed") or log.all(TaskUnsent):
        run.status = "failed"
    elif is_partial or "lost" in statuses:
        run.status = "partial"
    elif "killed" in statuses or is_unfinished or _was_cut_short(run, manifest, endings):
        run.status = "interrupted"
    leases = {host: why for host, why in timed_out.items() if why["cause"] == "lease-over"}
    run.warnings[:0] = by_outcome(
        (host, f"it ended the run: {sentence(why)}. Set `timeout` to allow longer.")
        for host, why in leases.items()
    )
    if timed_out.keys() - leases.keys():
        seconds = manifest["timeout"]
        run.warnings.insert(0, f"the run reached its timeout of {seconds:g} s. Raise `timeout`.")


def _was_cut_short(run: StoredRun, manifest: Manifest, endings: dict[str, Ending]) -> bool:
    """For a run in which no app's own end would show it."""
    if manifest["has_natural_end"]:
        return False
    killed = {host for host, ending in endings.items() if ending["status"] == "killed"}
    if manifest["seconds"] is None:
        return any(endings[host]["reason"]["cause"] == "kill-stragglers" for host in killed)
    last = {unit.host: unit.seconds or 0 for unit in run.executions if unit.app is None}
    return any(last.get(host, 0) < manifest["seconds"] * len(manifest["rounds"]) for host in killed)


def _note_shortfall(
    run: StoredRun, manifest: Manifest, units: list[Execution], cancelled: list[TaskCancelled]
) -> bool:
    before = len(run.warnings)
    rounds = {unit.round for unit in units if unit.start is not None}
    if 0 < len(rounds) < len(manifest["rounds"]):
        text = f"only {len(rounds)} of {len(manifest['rounds'])} rounds were begun"
        variants = {one["id"]: one.get("variant") for one in manifest["rounds"]}
        failed = {variants.get(unit.round): None for unit in units if unit.status in _BAD}
        if ended := [name for name in failed if name and name in run.unbegun.values()]:
            text += f": a failure ended {' and '.join(ended[:5])}{' and others' * (len(ended) > 5)}"
        run.warnings.append(f"{text}.")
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
    has_failed = any(one.status in _BAD for one in final_units(run.executions) if one.app)
    if run.status == "failed" or has_failed:
        return ExitCode.APP_FAILED
    return ExitCode.OK if run.status == "ok" else ExitCode.PARTIAL


def is_fault(unit: Execution) -> bool:
    """A task that the user cancelled is no fault of the run's."""
    return unit.status != "killed" or unit.cause != "cancelled"


def _reclassify_terminated(run: StoredRun, phases: list[Phase]) -> None:
    """Slurm signals the apps when it signals us, so they may end before we stop them."""
    told = min((one["t"] for one in phases if one["phase"] == "finish"), default=math.inf)
    for unit in run.executions:
        is_late = unit.end is not None and unit.end > told - _SIGNAL_SECONDS
        if unit.status == "failed" and unit.exit in _KILLED and is_late:
            unit.status, unit.cause, unit.reason = "killed", "terminated", "the run was terminated"


def _overrun(run: StoredRun, endings: dict[str, Ending]) -> dict[str, tuple[Status, Cause]]:
    """The lost hosts that ended the run by themselves, late, and how."""
    return {
        host: (ending["status"], ending["reason"]["cause"])
        for host, ending in endings.items()
        if run.hosts[host].lost_at
        and (ending["status"] == "timeout" or ending["reason"]["cause"] == "no-controller")
    }


def _reclassify_overrun(run: StoredRun, endings: dict[str, Ending]) -> None:
    hosts = _overrun(run, endings)
    for unit in run.executions if hosts else ():
        if hosts.get(unit.host) == (unit.status, unit.cause):
            unit.status, unit.cause = "killed", "host-lost"
            unit.reason = "its host was lost, and ended it later"


def _job(unit: Execution) -> tuple[object, ...]:
    return unit.app, unit.round, unit.task, unit.attempt


def _follow_their_jobs(run: StoredRun) -> None:
    """Ranks that ended because their job timed out, or was cancelled, share its outcome."""
    unwell = [unit for unit in run.executions if unit.status != "ok"]
    jobs = {
        _job(u): u for u in unwell if u.rank is None and (u.status == "timeout" or not is_fault(u))
    }
    for unit in unwell:
        was_ended = unit.status == "killed" or unit.exit in _KILLED
        if unit.rank is not None and was_ended and (job := jobs.get(_job(unit))):
            unit.status, unit.cause, unit.reason = job.status, job.cause, job.reason


def _reclassify_stopped(run: StoredRun) -> None:
    """A launcher takes it for a failure when we stop a rank whose time is up, and ends the rest."""
    ranks = (one for one in run.executions if one.rank is not None)
    stopped = {_job(rank) for rank in ranks if rank.status == "ok" and rank.exit is None}
    for unit in run.executions if stopped else ():
        if unit.status == "failed" and unit.exit in _KILLED and _job(unit) in stopped:
            unit.status, unit.cause, unit.reason, unit.exit = "ok", None, None, None


def _reclassify_echoes(run: StoredRun) -> None:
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
