"""What redis-benchmark prints in full, with `-q` and with `--csv`. Each test names its metrics."""

import re
from collections import Counter
from collections.abc import Iterator

from fleetprof.formats.presets.figures import ERRORS, NUMBER, Figures
from fleetprof.model.readings import Note
from fleetprof.model.run import AppMetric

Result = tuple[str, str, dict[str, str | None]]  # a test's title, its rate and its latencies
_TICK = 0.25  # seconds between progress lines, which give no time. One timer serves all tests.
_PROGRESS = re.compile(r"(?m)^(.+): rps=(\S+) \(overall: (\S+)\) avg_msec=")
_QUIET = re.compile(rf"(.+): ({NUMBER}) requests per second(?:, p50=({NUMBER}) msec)? *")
# Quotes in a title are not doubled, so this is no CSV that a library would read.
_CSV = re.compile(rf'"(.+?)"((?:,"{NUMBER}"){{7}}|,"{NUMBER}")')
_HEADING = re.compile(r"====== (.+) ======")
_SUMMARY = re.compile(rf"(?:throughput summary: )?({NUMBER}) requests per second")
_LATENCIES = re.compile(rf"{NUMBER}(?: +{NUMBER}){{5}}")  # avg, min, p50, p95, p99, max
_ERROR = re.compile(r"(?m)^(?:Error from server|Error: |Could not connect to |All clients dis).*")
_FILLING = "LPUSH (needed to benchmark LRANGE)"


def read(text: str) -> Figures:
    figures = Figures()
    results = [result for result in _results(text) if result[0] != _FILLING]
    for prefix, (_, rate, latencies) in {_prefix(one[0]): one for one in results}.items():
        figures.add(_rate(prefix), rate)
        figures.add_latencies(prefix, **latencies)
    _add_progress(figures, text)
    errors = _ERROR.findall(text)
    # The versions that print no latencies also say nothing of error replies, unless asked.
    if errors or any(any(latencies.values()) for *_, latencies in results):
        figures.add_errors((1, line) for line in errors)
    elif results:
        figures.values[ERRORS] = None
        problem = "this redis-benchmark shows error replies only with -e, so none can be ruled out"
        remedy = "pass -e and write `errors: {default: 0}`, or use that of Redis 7 or later."
        figures.notes.append(Note(problem, remedy, topic="unseen-errors"))
    tests = Counter(_prefix(title) for title, *_ in results)
    figures.note_repeats("redis-benchmark", max(tests.values(), default=0))
    return figures


def _prefix(title: str) -> str:
    """The command alone, since its arguments may differ between variants, or be secret."""
    return re.sub(r"\W", "_", title.strip().partition(" ")[0].lower()) + "_"


def _rate(prefix: str) -> AppMetric:
    return AppMetric(f"{prefix}rate", "higher", "req/s", over_hosts="sum")


def _results(text: str) -> Iterator[Result]:
    title = None
    latencies: dict[str, str | None] = {}
    for line in map(str.strip, text.split("\n")):
        if found := _HEADING.fullmatch(line):
            title, latencies = found[1], {}
        elif title and (found := _SUMMARY.fullmatch(line)):
            yield title, found[1], latencies  # which a later line fills in
        elif title and _LATENCIES.fullmatch(line):
            latencies |= _named(line.split())
            title = None
        elif found := _QUIET.fullmatch(line):
            yield found[1], found[2], {"p50": found[3]}
        elif found := _CSV.fullmatch(line):
            rate, *rest = re.findall(NUMBER, found[2])
            yield found[1], rate, _named(rest) if rest else {}


def _named(cells: list[str]) -> dict[str, str | None]:
    return {"latency": cells[0], "p50": cells[2], "p99": cells[4]}


def _add_progress(figures: Figures, text: str) -> None:
    tests: dict[str, list[tuple[float, float]]] = {}
    # The first line comes at once, before anything is measured.
    for tick, (title, rate, overall) in enumerate(_PROGRESS.findall(text)[1:], 1):
        if title != _FILLING:
            points = tests.setdefault(_prefix(title), [])
            # A test's first `rps` is spread over a whole tick, though it began within that.
            points.append((tick * _TICK, float(rate if points else overall)))
    for prefix, points in tests.items():
        figures.add_series(_rate(prefix), points, start=points[0][0] - _TICK)
