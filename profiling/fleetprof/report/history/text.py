"""A history as a table, for the terminal and as Markdown."""

import shlex
from collections.abc import Iterator

from fleetprof.analysis.history import Track
from fleetprof.analysis.wording import amount, percent_change
from fleetprof.report.history.reading import History, Mark
from fleetprof.report.markdown import escaped, table
from fleetprof.report.terminal import Column, Screen, plain, status_text
from fleetprof.text import count

_MOST_COLUMNS = 12
# A comment on a pull request may have 65,536 characters.
_MOST_MARKDOWN_RUNS = 30
_MOST_MARKDOWN_STEPS = 15
_COLOURS = {"slower": "red", "faster": "green", None: ""}


def columns_of(history: History, most: int = _MOST_COLUMNS) -> tuple[list[Track], list[str]]:
    """The quantities that fit, those that stepped before others, and the notes."""
    kept = {track.title for track in sorted(history.tracks, key=lambda t: not t.steps)[:most]}
    tracks, notes = [t for t in history.tracks if t.title in kept], list(history.notes)
    if any(track.by_host for track in tracks):
        notes.append("Where hosts are judged alone, a run's figure is of its worst host.")
    if more := len(history.tracks) - len(tracks):
        notes.append(f"Not shown: {more:,} more. Narrow it with --app or --tag, or use --json.")
    return tracks, notes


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


def show(history: History, program: str) -> None:
    screen, (tracks, notes) = Screen(), columns_of(history)
    about: dict[str, list[object]] = {
        "commit": [run.short_commit for run in history.runs],
        "tag": [run.tag or "" for run in history.runs],
        "status": [run.status != "ok" and status_text(run.status) for run in history.runs],
    }
    about = {name: cells for name, cells in about.items() if any(cells)}
    headings = [
        Column(t.title.replace(" with ", "\n").replace(": ", "\n"), "figure") for t in tracks
    ]
    rows = (
        [run.id, *(cells[place] or "" for cells in about.values())]
        + [plain(text, _COLOURS[way]) for text, way in (cell(track, place) for track in tracks)]
        for place, run in enumerate(history.runs)
    )
    screen.table([Column("run", "whole"), *about, *headings], rows, keys=1 + ("commit" in about))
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
    tracks, notes = columns_of(history)
    marks = history.marks[-_MOST_MARKDOWN_STEPS:]
    yield f"### History: {history.headline[0].lower()}{history.headline[1:]}"
    yield "\n".join(f"- {escaped(' '.join([f'{mark.text}.', *mark.also]))}" for mark in marks)
    places = {*range(len(history.runs))[-_MOST_MARKDOWN_RUNS:]}
    places |= {place for mark in marks for place in (mark.step.last, mark.step.first)}
    titles = [escaped(track.title[:100]) for track in tracks]
    rows = (_row(history, place, tracks) for place in sorted(places))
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
