"""What a preset makes of a tool's output, and the metrics that all presets share."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fleetprof.model.readings import Note, Series
from fleetprof.model.run import AppMetric
from fleetprof.text import printable

ERRORS = AppMetric("errors", over_hosts="sum", max=0)
NUMBER = r"\d{1,20}(?:\.\d{1,20})?"
_MOST_FALSE_STARTS = 100  # each costs a pass over the text


@dataclass(slots=True)
class Figures:
    values: dict[AppMetric, float | None] = field(default_factory=dict)
    series: list[Series] = field(default_factory=list)  # in seconds since the tool began
    notes: list[Note] = field(default_factory=list)
    error: str | None = None  # what broke a bound, in the tool's words where it has some

    def add(self, metric: AppMetric, value: str | float | None) -> None:
        """What the tool did not print is left out."""
        if value is not None and math.isfinite(float(value)):
            self.values[metric] = float(value)

    def add_latencies(self, prefix: str, **milliseconds: str | float | None) -> None:
        """The mean (`latency`) and `p99` decide, and `p50` where there is no mean.

        Each host's are judged alone. Under a closed loop the mean mirrors that host's own rate,
        which a sum of rates would hide.
        """
        typical = "p50" if milliseconds.get("latency") is None else "latency"
        for name, value in milliseconds.items():
            decides = name in (typical, "p99")
            self.add(AppMetric(prefix + name, "lower" if decides else None, "ms"), value)

    def add_errors(self, errors: Iterable[tuple[int, str]]) -> None:
        """Each is a count and its words. Only for output that would have shown any error."""
        found = [(count, words) for count, words in errors if count]
        self.values[ERRORS] = float(sum(count for count, _ in found))
        kinds = list(dict.fromkeys(printable(words.strip()) for _, words in found))
        # A part of a secret could not be masked, so words are quoted whole or not at all.
        self.error = "; ".join(words for words in kinds[:3] if len(words) < 300) or None

    def add_series(
        self, metric: AppMetric, points: Iterable[tuple[float, float | None]], start: float = 0
    ) -> None:
        series = Series(metric.name, metric.unit, "gauge", start=start)
        for time, value in points:
            if time > (series.times[-1] if series.times else start):
                series.times.append(time)
                series.values.append(value if value is None or math.isfinite(value) else None)
        self.series += [series] if series.times else []

    def note_repeats(self, tool: str, reports: int) -> None:
        if reports > 1:
            problem = f"{tool} reported more than once; its last figures count, and all errors"
            self.notes.append(Note(problem, "run a warm-up in `setup`, and other loads as apps."))


def last(pattern: str, text: str) -> str | None:
    """The group of the last match."""
    found: list[str] = re.findall(pattern, text, re.MULTILINE)
    return found[-1] if found else None


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Those that begin a line. Tools print notices before, between and after them."""
    decoder, opening = json.JSONDecoder(strict=False), re.compile(r"^\{", re.MULTILINE)
    position = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (found := opening.search(text, position)):
        try:
            document, position = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            position, false_starts = found.end(), false_starts + 1
        else:
            yield document
