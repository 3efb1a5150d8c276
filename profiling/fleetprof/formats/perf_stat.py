"""`perf stat -x` and `perf stat -j`, in every layout."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fleetprof.formats.counters import derive, derived_series
from fleetprof.formats.lines import Lines, number
from fleetprof.model.readings import Reading
from fleetprof.model.series import Scalar, Series

_MOST_VALUES = 5_000_000
_MOST_EVENTS = 5000
_NOT_SUPPORTED = "<not supported>"
_NOT_COUNTED = "<not counted>"
_DELIMITERS = (";", ",", "\t", "|", " ", ":")
# These are counted by the kernel's code, so a user-only count is always 0.
_KERNEL_ONLY = ("context-switches", "cs", "cpu-migrations", "migrations")
# Each CPU, thread or cgroup reports the same wall time.
_NOT_ADDITIVE = ("duration_time", "user_time", "system_time")
_USER_ONLY = re.compile(r"(.+?)(?::|(?<=/))[pPGHSDIWe]*u[pPGHSDIWe]*")
_STAMPED = re.compile(r" *\d+[.,]\d{9}\D")
_JSON_COMMA = re.compile(r'(" : "?-?\d+),(\d)')
_JSON_NAN = re.compile(r'(?<=" : )-?(nan|inf)\b')
_CELLS = ("time", "source", "cgroup", "value", "unit", "event", "percent")
_JSON_IDS = ("cpu", "core", "die", "socket", "node", "cluster", "cache", "thread")


@dataclass(slots=True)  # a frozen one takes four times as long to make
class Row:
    time: float | None
    source: str  # the CPU, socket, thread or cgroup, if the counts are split
    value: float | str
    unit: str
    event: str
    percent: float | None


class _Csv:
    """`[time] [id [ncpus]] value unit event [cgroup] [variance] runtime percent [metric unit]`

    Nothing is quoted, and a thread's name, an event or a decimal comma can hold the delimiter, so
    a row is matched as a whole.
    """

    def __init__(self, delimiter: str) -> None:
        d = re.escape(delimiter)
        cell = f"[^{d}]" if len(delimiter) == 1 else f"(?:(?!{d}).)"  # the first is far faster
        time = rf" *(?:(?P<time>\d+[.,]\d{{9}}|\d+\.\d+(?={d}[^a-z{d[-1]}])|summary){d})?"
        source = (
            # A core or socket is followed by its number of CPUs, which is no part of the value.
            rf"(?:(?P<source>CPU\d+|[SN]\d+(?:-[A-Z]+\d+)*{d}\d+|.{{1,64}}?-\d+){d})??"
        )
        self._row = re.compile(
            rf"{time}{source}"
            rf"(?P<value>\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?|<not (?:counted|supported)>){d}"
            rf"(?P<unit>(?:[^\W\d]{cell}{{0,30}})?){d}"
            rf"(?P<event>[\w.-]+/[^/]*/\w*|\w*[^\W\d]{cell}*(?::[a-zA-Z_]\w*)*)"
            rf"(?:{d}(?P<cgroup>{cell}*))??(?:{d}\d+[.,]\d+%)?"
            rf"{d}\d+{d}(?P<percent>\d+(?:[.,]\d\d?)?)(?:{d}.*| *)"
        )
        self._metric_only = re.compile(rf"{time}{source}(?:\d+{d})?(?:{d}){{3}}.*")

    def parse(self, line: str) -> Row | None:
        match = self._row.fullmatch(line) if len(line) < 2000 else None
        if not match:
            return None
        time, source, cgroup, text, unit, event, percent = match.group(*_CELLS)
        value = text if text[0] == "<" else number(text)
        if value is None:
            return None
        source = f"{source or ''} {cgroup or ''}"
        return Row(number(time) if time else None, source, value, unit, event, number(percent))

    def is_metric(self, line: str) -> bool:
        return bool(self._metric_only.fullmatch(line[:2000]))


class _Json:
    def parse(self, line: str) -> Row | None:
        fields = self._fields(line)
        text = fields.get("counter-value", "")
        value = text if text in (_NOT_COUNTED, _NOT_SUPPORTED) else number(text)
        time = number(fields.get("interval", ""))
        if value is None or not fields.get("event"):
            return None
        source = " ".join(fields.get(key, "") for key in (*_JSON_IDS, "cgroup"))
        percent = number(fields.get("pcnt-running", ""))
        return Row(time, source, value, fields.get("unit", ""), fields["event"], percent)

    def is_metric(self, line: str) -> bool:
        fields = self._fields(line)
        return line.strip() in ("[", "]") or (
            "metric-value" in fields and "counter-value" not in fields
        )

    def _fields(self, line: str) -> dict[str, str]:
        line = _JSON_NAN.sub("null", _JSON_COMMA.sub(r"\1.\2", line.strip().rstrip(",")))
        # perf 6.1 leaves a row without a metric unclosed.
        for text in (line, line + "}"):
            try:
                fields = json.loads(text, strict=False)
                return {k: str(v).encode(errors="replace").decode() for k, v in fields.items()}
            except (ValueError, AttributeError, RecursionError):
                continue
        return {}


def unquoted(line: str) -> str:
    """perf quotes nothing, but a spreadsheet may have quoted every cell."""
    return line.replace('"', "") if line.startswith('"') else line


def layout_of(line: str) -> _Csv | _Json | None:
    """The reader for a file that has this row, or None if it is no row of perf stat's."""
    if line.lstrip().startswith("{"):
        return _Json() if _Json().parse(line) else None
    # `-x` takes any string; the last guess is whatever follows the first number.
    guess = re.match(r" *(?:\d+(?:\.\d+)?|<not \w+>|CPU\d+)([^\w<.]{1,3}?)(?:\1|[\w<])", line)
    for delimiter in (*_DELIMITERS, *(guess.groups() if guess else ())):
        if line.count(delimiter) >= 4 and (layout := _Csv(delimiter)).parse(line):
            return layout
    return None


@dataclass(slots=True)
class _Event:
    unit: str
    values: dict[float | None, float] = field(default_factory=dict)  # by time; None: the whole run
    supported: bool = False
    least_running: float = 100.0


def read_perf_stat(path: Path, zen_width: int | None = None) -> Reading:
    """Series if perf printed intervals, otherwise scalars. Split counts (`-A`, ...) are summed."""
    lines = Lines(path)
    events, times, restarts = _gather(lines)
    notes = list(_notes(events)) if events else []
    if restarts:
        notes.append(f"{path.name} holds several recordings; only the first is read.")
    for name, event in events.items():
        if (user := _USER_ONLY.fullmatch(name)) and user[1] in _KERNEL_ONLY:
            event.values.clear()
    reading = Reading(notes=notes)
    if times:
        reading.series = [
            Series(name, event.unit, "delta", list(times), list(map(event.values.get, times)), 0.0)
            for name, event in events.items()
        ]
        reading.series += derived_series(reading.series, zen_width)
    else:
        reading.scalars = [Scalar(n, e.values.get(None), e.unit) for n, e in events.items()]
        reading.scalars += derive({one.metric: one.value for one in reading.scalars}, zen_width)
    reading.slots_per_cycle = zen_width
    if events and not any(event.values for event in events.values()):
        reading.status = "empty"
    return lines.judge(reading)


def _gather(lines: Lines) -> tuple[dict[str, _Event], list[float], bool]:
    layout = None
    events: dict[str, _Event] = {}
    times: list[float] = []
    seen: set[tuple[float | None, str, str]] = set()
    for line in map(unquoted, lines):
        if line.startswith(("#", "Events enabled", "Events disabled")):
            if line.startswith("# started on") and events:
                return events, times, True
            continue
        # Whatever precedes the first row is a preamble, such as the command.
        layout = layout or layout_of(line)
        row = layout.parse(line) if layout else None
        if row is None:
            is_row = not layout.is_metric(line) if layout else _STAMPED.match(line)
            if is_row or not lines.ended:
                lines.reject()
            continue
        if len(events) * len(times) > _MOST_VALUES or len(events) > _MOST_EVENTS:
            lines.reject()
            continue
        if row.time is not None and (not times or row.time != times[-1]):
            if times and row.time < times[-1]:
                return events, times, True
            times.append(row.time)
            seen.clear()
        # An event named twice, as in two groups, is one count and not two.
        key = (row.time, "" if row.event in _NOT_ADDITIVE else row.source, row.event)
        event = events.get(row.event) or events.setdefault(row.event, _Event(row.unit))
        event.supported |= row.value != _NOT_SUPPORTED
        if not isinstance(row.value, str) and key not in seen and len(seen) < _MOST_VALUES // 10:
            seen.add(key)
            event.values[row.time] = event.values.get(row.time, 0) + row.value
            if row.percent and row.percent < event.least_running:
                event.least_running = row.percent
    if not events and lines.number > 2:
        lines.reject(1)
    return events, times, False


def _notes(events: dict[str, _Event]) -> Iterable[str]:
    if names := [name for name, event in events.items() if not event.supported]:
        yield f"Not supported here, as in most virtual machines: {_listed(names)}."
    if names := [name for name, event in events.items() if event.supported and not event.values]:
        if any(event.values for event in events.values()):
            yield f"Never counted: {_listed(names)}; ask for fewer events, or smaller groups."
        else:
            yield "Nothing was counted: the app did not run while perf watched."
    # On a hybrid CPU the percentage is also the time spent on that kind of core.
    if names := [name for name, event in events.items() if event.least_running < 99]:
        least = min(events[name].least_running for name in names)
        yield (
            f"Multiplexed, so estimated from as little as {least:.0f}% of the time: "
            f"{_listed(names)}; ask for fewer events."
        )
    counted = [name for name, event in events.items() if event.values and name not in _NOT_ADDITIVE]
    if counted and all(map(_USER_ONLY.fullmatch, counted)):
        yield (
            "Only user mode was counted (`:u`); for the kernel's share and context switches, "
            "use `sudo` or set kernel.perf_event_paranoid to 1."
        )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
