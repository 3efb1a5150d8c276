"""What a run's numbers lack: finding it as the run is loaded, and saying it in every output."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fleetprof.model.readings import Note, Series
from fleetprof.model.run import Capture, Execution, StoredRun
from fleetprof.model.selection import Selection, captures_of, grouped
from fleetprof.model.wording import listed
from fleetprof.store.totals import totals
from fleetprof.text import by_outcome, count, fold_hosts

_ENDINGS = {
    "running": "the run is still going, or was never collected, so its data is not all here.",
    "failed": "the run failed.",
    "interrupted": "the run was interrupted.",
}


def note_gaps(run: StoredRun) -> None:
    _note_holes(run)
    _note_unrecorded_tasks(run)
    run.warnings += _late_hosts(run) + _unseen_windows(run) + restart_caveats(run, run.executions)


def _note_holes(run: StoredRun) -> None:
    for execution, capture in captures_of(run.executions):
        reading = capture.reading
        amounts = (one for one in reading.series if one.kind == "delta")
        holed = {one.name for one in amounts if _has_hole(one)}
        is_explained = reading.silent_when_idle or execution.restarts
        if holed and reading.status == "ok" and not is_explained:
            found = (one for one in totals(execution, capture) if one.value is not None)
            partial = (one.name for one in found if one.quality == "partial")
            capture.holed = tuple(name for name in partial if name in holed)
            reading.notes += [Note(_holes(capture), topic="holes")] if capture.holed else []


def _holes(capture: Capture) -> str:
    return f"an interval is missing from {listed(capture.holed)}, so the total is too low."


def _has_hole(series: Series) -> bool:
    # What an app's threads did last goes with them. Such a total is marked as partial, but a
    # warning on every run would bury the others.
    return None in (series.values[:-1] if series.metric.startswith("app.") else series.values)


def _note_unrecorded_tasks(run: StoredRun) -> None:
    """The default collectors record only a pool's first tasks."""
    tasks = (one for one in run.executions if one.task is not None and one.start is not None)
    for executions in grouped(tasks, lambda one: one.app).values():
        recorded = grouped(captures_of(executions), lambda pair: pair[1].collector)
        rounds = {one.round for one in executions if one.captures}  # `--overhead` has bare ones
        ran = len({(one.round, one.task) for one in executions if one.round in rounds})
        for pairs in recorded.values():
            if (seen := len({(one.round, one.task) for one, _ in pairs})) < ran:
                problem = f"it recorded only {seen:,} of {ran:,} tasks, and so has no totals"
                note = Note(problem, "name it in the pool's `collect` to record all.")
                for _, capture in pairs:
                    if capture.reading.status != "skipped":
                        capture.tasks = seen, ran
                        capture.reading.notes.insert(0, note)


def _late_hosts(run: StoredRun) -> list[str]:
    late = [name for name, host in run.hosts.items() if host.lost_at and not host.is_lost]
    text = "it was lost during the run, and its files were collected later."
    return by_outcome((name, text) for name in late)


def _unseen_windows(run: StoredRun) -> list[str]:
    unseen = defaultdict[str, list[str]](list)
    for window in run.windows:
        for host in window.unseen_by:
            unseen[host].append(window.id)
    return by_outcome(
        (host, f"it missed an edge of {_windows(ids)}, so its share is an estimate, made by time.")
        for host, ids in unseen.items()
    )


def restart_caveats(run: StoredRun, executions: Iterable[Execution]) -> list[str]:
    """One line for an app, with the figures of its worst host."""
    said = []
    for app, own in grouped((one for one in executions if one.restarts), lambda e: e.app).items():
        by_host = grouped(own, lambda one: one.host)
        gaps = [[gap for one in some for gap in one.restarts] for some in by_host.values()]
        number, seconds = max(map(len, gaps)), max(sum(b - a for a, b in some) for some in gaps)
        ids = [w.id for w in run.windows if any(one.restarted_in(w.span(one.host)) for one in own)]
        said.append(
            f"{fold_hosts(by_host)}: {app} had {count(number, 'restart')}, and was not recorded "
            f"for up to {seconds:.2f} s. Its totals are partial for the run"
            + (f" and for {_windows(ids)}." if ids else ".")
        )
    return said


def _windows(ids: list[str]) -> str:
    return f"the window{'s' * (len(ids) > 1)} {listed(ids)}"


def silent_collectors(run: StoredRun) -> list[tuple[Execution, Capture]]:
    """Those that were asked for by name, and wrote nothing of an app or a host."""
    named = (pair for pair in captures_of(run.executions) if pair[1].required)
    groups = grouped(named, lambda pair: (pair[0].host, pair[0].app, pair[1].collector))
    working = {
        capture.collector
        for pairs in groups.values()
        for _, capture in pairs
        if capture.reading.has_data
    }
    return [
        pairs[0]
        for (_, _, name), pairs in groups.items()
        if all(_is_silent(capture) for _, capture in pairs)
        # It may be meant for only some of the apps that it was named for.
        and (name not in working or any(capture.began for _, capture in pairs))
    ]


def _is_silent(capture: Capture) -> bool:
    return capture.reading.status == "empty" and not capture.reading.silent_when_idle


def caveats(selection: Selection) -> list[str]:
    """Why the data is not all that it seems, for outputs that have no place for warnings."""
    run = selection.run
    hosts = [host for host in run.hosts.values() if selection.host in (None, host.name)]
    said = [(host.name, "it was lost or not reached.") for host in hosts if host.is_lost]
    for host in (one for one in hosts if one.flaws):
        said.append((host.name, f"raw files are changed or missing: {listed(host.flaws)}."))
    away = {host.name for host in hosts if not host.complete}
    wanted = selection.collector and selection.collector.partition(":")[0]
    for execution, capture in captures_of(selection.executions):
        if wanted in (None, capture.collector) and execution.host not in away:
            who = " of ".join(filter(None, [capture.collector, execution.app]))
            said += [(execution.host, f"{who} {lack}") for lack in _lacks(capture)]
    ending = [_ENDINGS[run.status]] if run.status in _ENDINGS else []
    restarts = restart_caveats(run, selection.executions)
    return ending + _late_hosts(run) + _unseen_windows(run) + restarts + by_outcome(said)


def _lacks(capture: Capture) -> Iterator[str]:
    if capture.reading.status in ("damaged", "failed"):
        yield "is damaged." if capture.reading.status == "damaged" else "failed."
    if capture.tasks:
        yield "covers only {:,} of {:,} tasks.".format(*capture.tasks)
    if capture.holed:
        yield f"has a hole: {_holes(capture)}"
