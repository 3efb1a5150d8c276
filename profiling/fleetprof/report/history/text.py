"""A history as a table, for the terminal and as Markdown."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from fleetprof.analysis.history import Track
from fleetprof.analysis.wording import amount, percent_change
from fleetprof.report.history.reading import History, Mark
from fleetprof.report.markdown import escaped, table
from fleetprof.report.terminal import Column, Screen, plain, status_text
from fleetprof.text import count

_MOST_TABLES = 8
_MOST_COLUMNS = 12
# A comment on a pull request may have 65,536 characters.
_MOST_MARKDOWN_RUNS = 30
_MOST_MARKDOWN_STEPS = 15
_COLOURS = {"slower": "red", "faster": "green", None: ""}


class Table(NamedTuple):
    places: list[int]
    tracks: list[Track]


def tables_of(history: History) -> tuple[list[Table], list[str]]:
    """One for each set of runs that share quantities, the latest last; and the notes."""
    family_of: dict[int, frozenset[int]] = {}
    for track in history.tracks:
        known = {family_of[place] for place in track.values if place in family_of}
        joined = frozenset(track.values).union(*known)
        family_of |= dict.fromkeys(joined, joined)
    stepped = {mark.step.first for mark in history.marks}
    families = sorted({*family_of.values()}, key=lambda one: (bool(stepped & one), max(one)))
    tables = []
    for places in sorted(families[-_MOST_TABLES:], key=max):
        own = [track for track in history.tracks if not places.isdisjoint(track.values)]
        tables.append(Table(sorted(places), foremost(own, _MOST_COLUMNS)))
    every = range(len(history.runs))
    if len(tables) == 1:  # a run with no figures is then most likely a failed one of the same
        tables = [tables[0]._replace(places=list(every))]
    if rest := sorted(set(every).difference(*(one.places for one in tables))):
        tables.insert(0, Table(rest, []))
    return tables, notes_on(history, [track for one in tables for track in one.tracks])


def foremost(tracks: list[Track], most: int) -> list[Track]:
    """Those that stepped are the last to be left out."""
    kept = {track.title for track in sorted(tracks, key=lambda t: not t.steps)[:most]}
    return [track for track in tracks if track.title in kept]


def notes_on(history: History, tracks: list[Track]) -> list[str]:
    """`tracks` are those that are shown."""
    notes = list(history.notes)
    if any(track.by_host for track in tracks):
        notes.append("Where hosts are judged alone, a run's figure is of its worst host.")
    if more := len(history.tracks) - len(tracks):
        notes.append(
            f"Not shown: {more:,} more. Narrow it with --app, --window or --tag, or use --json."
        )
    return notes


def cell(track: Track, place: int) -> tuple[str, str | None]:
    """The figure, and the verdict if the quantity stepped there."""
    if place not in track.values:
        return "-", None
    text = amount(track.values[place], track.unit)
    for step in track.steps:
        if step.first == place:
            size = "step" if step.ratio is None else f"step {percent_change(step.ratio)}"
            return f"({size}) {text}", track.verdict(step)
    return text, None


def compare_flags(history: History, mark: Mark) -> str:
    base, run = history.runs[mark.step.last], history.runs[mark.step.first]
    out = [] if (folder := str(run.folder.parent)) == "runs" else ["--out", folder]
    return shlex.join(["compare", "--base", base.id, "--run", run.id, *out])


def _show_table(screen: Screen, history: History, places: list[int], tracks: list[Track]) -> None:
    runs = [history.runs[place] for place in places]
    about: dict[str, list[object]] = {
        "commit": [run.short_commit for run in runs],
        "tag": [run.tag or "" for run in runs],
        "status": [run.status != "ok" and status_text(run.status) for run in runs],
    }
    about = {name: cells for name, cells in about.items() if any(cells)}
    headings = [
        Column(t.title.replace(" with ", "\n").replace(": ", "\n"), "figure") for t in tracks
    ]
    rows = (
        [run.id, *(cells[row] or "" for cells in about.values())]
        + [plain(text, _COLOURS[way]) for text, way in (cell(track, place) for track in tracks)]
        for row, (place, run) in enumerate(zip(places, runs, strict=True))
    )
    screen.table([Column("run", "whole"), *about, *headings], rows, keys=1 + ("commit" in about))


def show(history: History, program: str) -> None:
    screen, (tables, notes) = Screen(), tables_of(history)
    for one in tables:
        if one is not tables[0]:
            screen.line()
        _show_table(screen, history, *one)
    screen.heading(history.headline)
    for mark in history.marks:
        screen.say(mark.text, _COLOURS[mark.track.verdict(mark.step)], indent=2)
        for text in mark.also:
            screen.say(text, indent=4)
        screen.line(f"{program} {compare_flags(history, mark)}", "dim", 4)
    for note in notes:
        screen.say(note, "dim")


def markdown(history: History) -> str:
    return "\n\n".join(filter(None, _parts(history))) + "\n"


def _parts(history: History) -> Iterator[str]:
    tables, notes = tables_of(history)
    marks = history.marks[-_MOST_MARKDOWN_STEPS:]
    yield f"### History: {history.headline[0].lower()}{history.headline[1:]}"
    yield "\n".join(f"- {escaped(' '.join([f'{mark.text}.', *mark.also]))}" for mark in marks)
    places = {*range(len(history.runs))[-_MOST_MARKDOWN_RUNS:]}
    places |= {place for mark in marks for place in (mark.step.last, mark.step.first)}
    for own, tracks in tables:
        titles = [escaped(track.title[:100]) for track in tracks]
        if rows := [_row(history, place, tracks) for place in own if place in places]:
            yield table(["Run", "Commit", "Tag", "Status", *titles], rows, titles)
    if more := len(history.marks) - len(marks):
        notes.append(f"Not shown: {count(more, 'earlier step')}.")
    if more := len(history.runs) - len(places):
        notes.append(f"Not shown: {count(more, 'earlier run')}.")
    yield "\n".join(f"- {escaped(note)}" for note in notes[-10:])


def _row(history: History, place: int, tracks: list[Track]) -> list[str]:
    run = history.runs[place]
    about = [escaped(text[:60]) for text in (run.id, run.short_commit, run.tag or "", run.status)]
    figures = (cell(track, place) for track in tracks)
    return about + [f"**{escaped(text)}**" if way else escaped(text) for text, way in figures]
