"""A history as a page: a plot of each quantity, run by run."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from fleetprof.analysis.history import Track
from fleetprof.analysis.wording import amount, percent_change
from fleetprof.report.history.reading import History
from fleetprof.report.history.text import compare_flags, foremost, notes_on
from fleetprof.report.page.document import write_page

_MOST_PLOTS = 40
_NARROWEST = 0.1  # the axis spans this part of the values, so that a flat line looks flat
_LABELS = 4


class Point(NamedTuple):
    x: float  # in percent of the plot, so that it fits any width with no script
    y: float
    text: str
    link: str = ""
    tone: str = ""


class Plot(NamedTuple):
    track: Track
    points: list[Point]
    ticks: list[Point]
    steps: list[Point]


def write_plot(history: History, path: Path) -> None:
    tracks = foremost(history.tracks, _MOST_PLOTS)
    home, size = path.parent, len(history.runs)
    reports = (os.path.relpath(run.folder / "report.html", home) for run in history.runs)
    links = [quote(os.fsencode(report)) for report in reports]
    shown = sorted({(2 * n + 1) * size // (2 * _LABELS) for n in range(_LABELS)}) if size else []
    labels = [
        Point(_x(place, size), 0, (run.short_commit or run.tag or run.date[:10])[:10])
        for place, run in ((place, history.runs[place]) for place in shown)
    ]
    write_page(
        path,
        "history.html",
        {"windows": [], "charts": {}},
        history=history,
        marks=[(mark, compare_flags(history, mark)) for mark in history.marks],
        plots=[_plot(history, track, links) for track in tracks],
        labels=labels,
        notes=notes_on(history, tracks),
    )


def _x(place: float, runs: int) -> float:
    return round(100 * (place + 0.5) / runs, 2)


def _plot(history: History, track: Track, links: list[str]) -> Plot:
    low, high = min(track.values.values()), max(track.values.values())
    margin = max((high - low) * 0.12, (_NARROWEST * max(-low, high) - (high - low)) / 2) or 1.0
    levels = _round_levels(max(low - margin, 0) if low >= 0 else low - margin, high + margin)
    low, high = levels[0], levels[-1]

    def y(value: float) -> float:
        return round(100 * (high - value) / (high - low), 2)

    points = []
    for place, value in sorted(track.values.items()):
        run = history.runs[place]
        about = [amount(value, track.unit), run.short_commit, run.tag, run.date, run.status]
        text, x = " · ".join(filter(None, about)), _x(place, len(history.runs))
        points.append(Point(x, y(value), text, links[place], run.status))
    ticks = [Point(0, y(level), amount(level, track.unit)) for level in levels]
    return Plot(track, points, ticks, list(_steps(history, track)))


def _round_levels(low: float, high: float) -> list[float]:
    power = 10 ** math.floor(math.log10((high - low) / 5))
    gap = next(power * times for times in (1, 2, 5, 10, 20) if power * times * 5 >= high - low)
    return [n * gap for n in range(math.floor(low / gap), math.ceil(high / gap) + 1)]


def _steps(history: History, track: Track) -> Iterator[Point]:
    for number, step in enumerate(track.steps):
        size = "step" if step.ratio is None else percent_change(step.ratio)
        x = _x(step.first - 0.5, len(history.runs))
        yield Point(x, 7 + 8 * (number % 3), size, tone=track.verdict(step))
