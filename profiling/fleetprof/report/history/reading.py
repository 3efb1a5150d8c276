"""The history of a folder: its runs, their quantities, and each step in words."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from fleetprof.analysis.findings import for_json, rounded
from fleetprof.analysis.history import Figure, Step, Track, tracks_of
from fleetprof.analysis.steps import FEWEST, RECENT, apart_at_end
from fleetprof.analysis.wording import amount, listed, percent_change
from fleetprof.errors import FleetprofError, UsageError
from fleetprof.model.window_names import matching
from fleetprof.report.history.figures import read_figures
from fleetprof.store.manifest import read_manifest
from fleetprof.store.runs import has_tag, some_runs_in
from fleetprof.text import count, fold_hosts, short_commit


class Entry(NamedTuple):
    folder: Path
    id: str
    created: float
    tag: str | None
    commit: str | None
    status: str
    figures: list[Figure]

    @property
    def short_commit(self) -> str:
        return short_commit(self.commit)

    @property
    def date(self) -> str:
        return datetime.fromtimestamp(self.created, UTC).strftime("%Y-%m-%d %H:%M")


class Mark(NamedTuple):
    track: Track
    step: Step
    text: str
    also: list[str]  # what else changed there, and could be the cause


class History(NamedTuple):
    runs: list[Entry]  # the oldest first
    tracks: list[Track]
    marks: list[Mark]  # in the order of the runs
    notes: list[str]

    @property
    def headline(self) -> str:
        runs = count(len(self.runs), "run")
        if self.marks:
            return f"{count(len(self.marks), 'step')} in {runs}"
        if not self.tracks:
            return f"No runtime, metric or window decides in {runs}"
        if max(len(track.values) for track in self.tracks) < 2 * FEWEST:
            return f"Too few runs to find a step: it takes {2 * FEWEST} with the same quantity"
        return f"No step found in {runs}"

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": [self._run_json(place, run) for place, run in enumerate(self.runs)],
            "quantities": [
                {"quantity": t.title, "app": t.app, "name": t.name, "variant": t.variant}
                | {"unit": t.unit, "better": t.better, "hosts": list(t.by_host)}
                for t in self.tracks
            ],
            "steps": list(map(self._mark_json, self.marks)),
            "notes": self.notes,
        }

    def _run_json(self, place: int, run: Entry) -> dict[str, Any]:
        about = {name: getattr(run, name) for name in ("id", "created", "tag", "commit", "status")}
        values = {t.title: rounded(t.values[place], 12) for t in self.tracks if place in t.values}
        return about | {"values": values}

    def _mark_json(self, mark: Mark) -> Any:
        track, step = mark.track, mark.step
        last, first = self.runs[step.last], self.runs[step.first]
        return for_json(
            {"quantity": track.title, "verdict": track.verdict(step), "hosts": step.hosts}
            | {"run": first.id, "commit": first.commit, "tag": first.tag}
            | {"base": last.id, "base_commit": last.commit}
            | {"before": step.before, "after": step.after, "ratio": step.ratio}
            | {"text": mark.text, "also": mark.also}
        )


def read_history(out: Path, tag: str | None, app: str | None, window: str | None = None) -> History:
    notes: list[str] = []
    runs = list(_entries(out, tag, notes))
    if app is not None:
        apps = {one["app"]: None for run in runs for one in run.figures}
        if app not in apps:
            raise UsageError(f'--app: no run has a deciding quantity of "{app}". {_offer(apps)}')
        runs = [r._replace(figures=[one for one in r.figures if one["app"] == app]) for r in runs]
    if window is not None:
        runs = _narrowed(runs, window)
    tracks = _distinct(tracks_of([run.figures for run in runs]))
    marks = [_mark(track, step, runs) for track in tracks for step in track.steps]
    if padded := [track.title for track in tracks if track.is_padded]:
        notes.append(
            f"Kept apart, as these lengths include fleetprof's own time, as from 0.1.0 or `begin` "
            f"and `end`: {listed(padded, 3)}."
        )
    notes += _apart(tracks, len(runs) - 1)[:5]
    return History(runs, tracks, sorted(marks, key=lambda mark: mark.step.first), notes)


def _narrowed(runs: list[Entry], pattern: str) -> list[Entry]:
    """To the windows or variants that match, by the names that `compare --window` takes."""

    def names(name: str) -> list[str]:
        return [name, name.partition(",")[0], f"window {name}"] if name in windows else [name]

    figures = [one for run in runs for one in run.figures]
    windows, known = {one["window"] for one in figures}, dict.fromkeys(map(_part, figures))
    if not (wanted := set(matching(list(filter(None, known)), pattern, names))):
        raise UsageError(
            f'--window: no run has a window or variant like "{pattern}". {_offer(known)}'
        )
    return [r._replace(figures=[one for one in r.figures if _part(one) in wanted]) for r in runs]


def _part(figure: Figure) -> str | None:
    return figure["window"] or figure["variant"]


def _entries(out: Path, tag: str | None, notes: list[str]) -> Iterator[Entry]:
    runs = some_runs_in(out)
    if tag is not None:
        tags = {about.tag: None for about in runs.values()}
        runs = {folder: about for folder, about in runs.items() if has_tag(about, tag)}
        if not runs:
            raise UsageError(f'--tag: no run in {out} has a tag like "{tag}". {_offer(tags)}')
    for folder, about in runs.items():
        try:
            kept = read_figures(folder)
        except FleetprofError as error:  # one damaged run must not hide all the others
            notes.append(f"Left out {folder.name}: {error.problems[0]}")
            continue
        described = about.id, about.created, about.tag, about.commit
        yield Entry(folder, *described, kept["status"], kept["figures"])


def _apart(tracks: list[Track], latest: int) -> list[str]:
    notes = []
    for track in tracks:
        values = [track.values[place] for place in sorted(track.values)]
        if latest in track.values and (last := apart_at_end(values)):
            recent = values[:-last][-RECENT:]
            low, high = (amount(one, track.unit) for one in (min(recent), max(recent)))
            now = " and ".join(amount(one, track.unit) for one in values[-last:])
            notes.append(
                f"{track.title} is {now} in the latest {'run' if last == 1 else 'runs'}, after "
                f"{low} to {high} in the {len(recent)} before. It takes {FEWEST} to make a step."
            )
    return notes


def _offer(names: dict[str | None, None]) -> str:
    known = list(filter(None, reversed(names)))
    return f"There are {listed(known, 5)}." if known else "Leave the flag out."


def _distinct(tracks: list[Track]) -> list[Track]:
    """A metric whose meaning changed has several tracks, and each needs a title of its own."""
    named: dict[str, Track] = {}
    for track in tracks:
        while track.title in named:
            track = track._replace(name=f"{track.name} (earlier)")
        named[track.title] = track
    return list(named.values())


def _mark(track: Track, step: Step, runs: list[Entry]) -> Mark:
    last, first = runs[step.last], runs[step.first]
    where = f" on {fold_hosts(step.hosts)}" if step.hosts else ""
    at = f"commit {first.short_commit}" if first.commit else f"run {first.id}"
    figures = f"{amount(step.before, track.unit)} to {amount(step.after, track.unit)}"
    figures += "" if step.ratio is None else f" ({percent_change(step.ratio)})"
    figures += f" on {step.hosts[0]}" if len(step.hosts) > 1 else ""
    text = f"{track.title} got {track.verdict(step)}{where} at {at}: {figures}"
    also = []
    if first.commit and first.commit == last.commit:
        also.append("The run before it is of the same commit, so look at the machines.")
    with contextlib.suppress(FleetprofError):
        also += _differences(last.folder, first.folder, track.app)
    return Mark(track, step, text, also)


def _differences(before: Path, after: Path, app: str | None) -> Iterator[str]:
    from fleetprof.analysis.differences import fact_differences

    old, new = read_manifest(before), read_manifest(after)
    if old is None or new is None:
        return
    if old["hosts"].keys() != new["hosts"].keys():
        yield f"The hosts changed from {fold_hosts(old['hosts'])} to {fold_hosts(new['hosts'])}."
    if app in old["apps"] and app in new["apps"]:
        commands = {manifest["apps"][app or ""]["run"] for manifest in (old, new)}
        yield from [f"The command of {app} changed."] * (len(commands) - 1)
    changes: dict[str, None] = {}
    for name, host in new["hosts"].items():
        was = old["hosts"].get(name) or next(iter(old["hosts"].values()))
        for text in fact_differences(host["facts"], [was["facts"]]):
            changes[f"The {text} before."] = None
        if names := [key for key, value in host["vars"].items() if was["vars"].get(key) != value]:
            changes[f"Variables changed: {listed(names)}."] = None
    yield from list(changes)[:4]
