"""Doubts about the data itself: what is missing, damaged, thin or out of step."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.totals import totals_of
from fleetprof.analysis.cpu_time import cpu_time
from fleetprof.analysis.findings import Finding, Severity, first_lines
from fleetprof.analysis.peers import sound
from fleetprof.analysis.wording import listed, seconds
from fleetprof.model.profile_choice import cpu_profiles
from fleetprof.model.readings import Note, Reading
from fleetprof.model.run import Capture, Execution, StoredRun
from fleetprof.model.selection import Selection, captures_of, grouped
from fleetprof.model.wall_profiles import wall_times
from fleetprof.text import by_outcome, count, fold_hosts

# A capture's status: how grave, how it reads, and what to do.
_CAPTURES: dict[str, tuple[Severity, str, str]] = {
    "failed": ("warning", "failed", "Read its log in the host's folder; `check` tests the tool."),
    "damaged": (
        "warning",
        "is damaged and left out of comparisons",
        "Restore the file from a copy of the run; if it was cut short on the host, run again.",
    ),
    "empty": ("warning", "recorded nothing", "Check that the app ran long enough, and used CPU."),
    "skipped": ("info", "was skipped", "`check` says what the host lacks, and how to get it."),
}
_MISSING = {
    "lost": ("lost", "Once it answers, `collect` fetches what is there."),
    "unreachable": ("not reached", "`check` says why, and how to mend it."),
}
_doubt = partial(Finding, "data", "info")  # takes its text, then the next step
_Kind = tuple[str | None, str, str, str | None]  # an app, a collector, a status or topic, a remedy


def missing_hosts(run: StoredRun) -> Iterator[Finding]:
    for status, (what, step) in _MISSING.items():
        hosts = [host for host in run.hosts.values() if host.status == status]
        if not hosts:
            continue
        names, verb = tuple(host.name for host in hosts), "was" if len(hosts) == 1 else "were"
        yield Finding(
            kind="data",
            severity="warning",
            text=f"{fold_hosts(names)} {verb} {what}, and left out of comparisons",
            evidence=first_lines(
                by_outcome((host.name, host.error) for host in hosts if host.error)
            ),
            next_step=step,
            hosts=names,
            weight=3,
        )


def unsound_captures(run: StoredRun) -> Iterator[Finding]:
    found: defaultdict[_Kind, list[tuple[str, str]]] = defaultdict(list)
    recorded = set()
    for execution, capture in captures_of(_reached(run)):
        reading = capture.reading
        if reading.status == "ok":
            recorded.add((execution.app, capture.collector, execution.task is not None))
        elif reading.status != "running" and not _is_expected(execution, capture):
            notes = found[execution.app, capture.collector, reading.status, _remedy(reading)]
            notes += [(execution.host, note) for note in reading.notes or [""]]
    for (app, collector, status, remedy), notes in found.items():
        if status == "empty" and (app, collector, True) in recorded:
            continue  # some of a pool's tasks end before their first sample
        severity, what, step = _CAPTURES[status]
        hosts = tuple(dict.fromkeys(host for host, _ in notes))
        yield Finding(
            kind="data",
            severity=severity,
            text=f"{_capture(collector, app)} on {fold_hosts(hosts)} {what}",
            evidence=first_lines(by_outcome(note for note in notes if note[1])),
            next_step=_as_step(remedy) if remedy else step,
            hosts=hosts,
            app=app,
            weight=2 if severity == "warning" else 0,
        )


def _is_expected(execution: Execution, capture: Capture) -> bool:
    """An idle app's empty file; or an extra that the host lacks, beside a profile and waits."""
    reading = capture.reading
    if reading.status != "skipped":
        return _is_idle(reading)
    is_fact = all(Note.of(note).tone == "quiet" for note in reading.notes)
    return is_fact and _is_an_extra(execution, capture) and bool(cpu_profiles(execution))


def _is_an_extra(execution: Execution, capture: Capture) -> bool:
    """Nobody asked for it, and the diagnosis rests on other captures: profiles and waits."""
    has_all_waits = capture.reading.wall_time and not capture.tasks
    if capture.required or capture.reading.profiles or has_all_waits:
        return False
    return any(wall_times([execution]))


def _remedy(reading: Reading) -> str | None:
    """For one that would pass for an idle app's, but whose notes give another cause."""
    causes = reading.to_mend if reading.status == "empty" and reading.silent_when_idle else []
    return causes[0].remedy if causes else None


def _as_step(remedy: str) -> str:
    return f"{remedy[:1].upper()}{remedy[1:].rstrip('.')}."


def _is_idle(reading: Reading) -> bool:
    """Nothing went wrong: there was nothing to record."""
    is_expected = bool(reading.notes) and all(Note.of(n).tone == "quiet" for n in reading.notes)
    is_silent = reading.silent_when_idle and not _remedy(reading)
    return reading.status == "empty" and (is_silent or is_expected)


def idle_apps(run: StoredRun) -> Iterator[Finding]:
    """Once for each app, however many of its collectors had nothing to record.

    Where waits were recorded, its account already says what it did instead.
    """
    if run.status == "failed":
        return  # it stopped early, or never began, and the failure says why
    unaccounted = (one for one in _reached(run) if not any(wall_times([one])))
    for app, executions in grouped(unaccounted, lambda one: one.app).items():
        by_place = grouped(captures_of(executions), lambda pair: (pair[0].host, pair[1].collector))
        idle = [key for key, own in by_place.items() if all(_is_idle(c.reading) for _, c in own)]
        if hosts := tuple(dict.fromkeys(host for host, _ in idle)):
            collectors = listed(list(dict.fromkeys(name for _, name in idle)))
            yield _doubt(
                f"{app or 'The work'} on {fold_hosts(hosts)} used too little CPU time "
                f"for {collectors} to record anything",
                "If it should have been busy, check that it got its work, or run for longer.",
                hosts=hosts,
                app=app,
            )


def collectors_notes(run: StoredRun) -> Iterator[Finding]:
    """A reader's own doubts, one finding for a topic and remedy.

    A host's facts and hints on how to see more, as of stripped code, stay in the notes.
    """
    found: defaultdict[_Kind, dict[str, Note]] = defaultdict(dict)
    for execution, capture in captures_of(_reached(run)):
        is_told = capture.reading.status == "ok" and not _is_an_extra(execution, capture)
        for note in map(Note.of, capture.reading.notes if is_told else ()):
            if note.tone == "warning" and not _is_made_good(note, execution):
                key = execution.app, capture.collector, note.topic, note.remedy
                found[key].setdefault(execution.host, note)
    for (app, collector, _, remedy), notes in found.items():
        host, note = next(iter(notes.items()))
        doubt = note.problem.rstrip(".")
        alike = len(set(notes.values())) == 1
        where = fold_hosts(notes) + ("" if alike else f" (figures of {host})")
        yield _doubt(
            f"{_capture(collector, app)} on {where}: {doubt}",
            _as_step(remedy)
            if remedy
            else f"Allow for this when you read what {collector} recorded.",
            hosts=tuple(notes),
            app=app,
        )


def _is_made_good(note: Note, execution: Execution) -> bool:
    """A host's lost samples need not be this app's, as its own running time can show."""
    if note.topic != "lost samples" or not (totals := totals_of([execution])):
        return False
    return totals.running - cpu_time([execution]).seconds <= limits.MISSED * (
        execution.seconds or 0.0
    )


def few_samples(run: StoredRun) -> Iterator[Finding]:
    samples: defaultdict[str | None, Counter[tuple[str, str | None]]] = defaultdict(Counter)
    variants = run.variants
    shown = Selection(run, without=run.lost_hosts).shown
    for execution in shown:
        place = execution.host, variants.get(execution.round)
        for profile in cpu_profiles(sound(execution)):
            if profile.sample_count is not None:
                samples[execution.app][place] += profile.sample_count
    for app, hosts in samples.items():
        most, own = max(hosts.values()), (one for one in shown if one.app == app)
        if most < limits.FEW_SAMPLES and _rests_on_functions([*own], len(hosts) > 1):
            yield _doubt(
                f"{_capture('The profile', app)} is too thin to compare functions: "
                f"at most {count(most, 'sample')} on a host",
                "Run for longer, add --repeat, or raise the sampling frequency.",
                hosts=tuple(dict.fromkeys(host for host, _ in hosts)),
                app=app,
            )


def _rests_on_functions(executions: list[Execution], is_compared: bool) -> bool:
    """With waits, only where hosts or variants are compared whose time goes to running."""
    totals = totals_of(executions)
    length = sum(one.seconds or 0.0 for one in executions)
    return totals is None or (is_compared and totals.running >= limits.ON_CPU * length)


def out_of_step(run: StoredRun) -> Iterator[Finding]:
    times = [one.seconds or 0.0 for one in run.executions if one.task is None]
    limit = max(limits.START_SKEW_SECONDS, limits.START_SKEW * max(times, default=0.0))
    if run.start_skew_ms is not None and run.start_skew_ms / 1000 > limit:
        yield _doubt(
            f"The hosts started {seconds(run.start_skew_ms / 1000)} apart",
            "Look for a busy host or a slow link, or run for longer.",
        )
    errors = {name: (host.clock_error_ms or 0) / 1000 for name, host in run.hosts.items()}
    if vague := tuple(name for name, error in errors.items() if error > limits.VAGUE_CLOCK):
        yield _doubt(
            f"The clock of {fold_hosts(vague)} is known only to within "
            f"{seconds(max(errors.values()))}",
            "Do not trust the order of closer events; run from nearer the hosts.",
            hosts=vague,
        )


def _reached(run: StoredRun) -> Iterator[Execution]:
    """A lost host is said to be lost once, and not again for each of its files."""
    gone = run.lost_hosts
    return (one for one in run.executions if one.captures and one.host not in gone)


def _capture(collector: str, app: str | None) -> str:
    return collector if app is None else f"{collector} of {app}"


RULES = (missing_hosts, unsound_captures, idle_apps, collectors_notes, few_samples, out_of_step)
