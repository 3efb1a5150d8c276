"""`perf stat -x` and `perf stat -j`, in every layout."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fleetprof.formats.counters import ratios
from fleetprof.formats.lines import Lines, number
from fleetprof.model.readings import Measured, Metric, Note, Reading, Row

_MOST_VALUES = 5_000_000
_MOST_EVENTS = 5000
_MOST_SOURCES = 500_000
_NOT_SUPPORTED = "<not supported>"
_SEVERAL = "{} holds several recordings; only the first is read."
_DELIMITERS = (";", ",", "\t", "|", " ", ":")
# These are counted by the kernel's code, so a user-only count is always 0.
_KERNEL_ONLY = ("context-switches", "cs", "cpu-migrations", "migrations")
# Each CPU, thread or cgroup reports the same wall time.
_NOT_ADDITIVE = {"duration_time", "user_time", "system_time"}
_USER_ONLY = re.compile(r"(.+?)(?::|(?<=/))[pPGHSDIWe]*u[pPGHSDIWe]*")
_STAMPED = re.compile(r" *\d+[.,]\d{9}\D")
_JSON_COMMA = re.compile(r'(" : "?-?\d+),(\d)')
_JSON_NAN = re.compile(r'(?<=" : )-?(nan|inf)\b')
_JSON_CELLS = ("interval", "source", "counter-value", "unit", "event", "cgroup", "pcnt-running")
_JSON_IDS = ("cpu", "core", "die", "socket", "node", "cluster", "cache", "thread")

# Time, source (the CPU, socket or thread of a split count), value, unit, event, cgroup, percent.
Cells = tuple[str, ...]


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
            rf"(?P<event>[\w.-]++/[^/]*/\w*|\w*[^\W\d]{cell}*(?::[a-zA-Z_]\w*)*)"
            rf"(?:{d}(?P<cgroup>{cell}*))??(?:{d}\d+[.,]\d+%)?"
            rf"{d}\d+{d}(?P<percent>\d+(?:[.,]\d\d?)?)(?:{d}.*| *)"
        )
        # The rows that the perf-stat collector records, in a pattern that is twice as fast.
        self._usual = re.compile(
            rf" *+([0-9]++\.[0-9]{{9}}){d}()([0-9]++\.?[0-9]*+(?<!\.)){d}([a-z]{{0,9}}+){d}"
            rf"([a-z][a-z_-]*+(?::u)?+){d}()[0-9]++{d}([0-9]++\.[0-9][0-9]){d}"
        )
        self._metric_only = re.compile(rf"{time}{source}(?:\d+{d})?(?:{d}){{3}}.*")

    def parse(self, line: str) -> Cells | None:
        match = len(line) < 2000 and (self._usual.match(line) or self._row.fullmatch(line))
        return match.groups("") if match else None

    def is_metric(self, line: str) -> bool:
        return bool(self._metric_only.fullmatch(line[:2000]))


class _Json:
    def parse(self, line: str) -> Cells | None:
        fields = defaultdict(str, self._fields(line))
        fields["source"] = " ".join(fields[key] for key in _JSON_IDS)
        is_row = fields["event"] and fields["counter-value"]
        return tuple(fields[key] for key in _JSON_CELLS) if is_row else None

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
                return {key: str(value) for key, value in json.loads(text, strict=False).items()}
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
    metric: Metric
    is_hidden: bool  # perf prints 0 where it may not count
    is_supported: bool = False
    is_counted: bool = False
    least_running: float = 100.0


def read_perf_stat(path: Path, parser: "Parser | None" = None) -> Reading:
    """Series if perf printed intervals, otherwise scalars. Split counts (`-A`, ...) are summed."""
    lines, parser = Lines(path), parser or Parser()
    rows = list(parser.rows(lines))
    events = parser.events
    reading = Reading(notes=list(_notes(events)), slots_per_cycle=parser.zen_width)
    reading.silent_when_idle = True
    reading.estimated = {name for name, event in events.items() if event.least_running < 99}
    metrics: Measured = dict.fromkeys(event.metric for event in events.values())
    for row in rows:
        metrics |= row.values  # a ratio may first appear in any interval
    times = [row.time for row in rows if row.time is not None]
    for metric in metrics:
        values = [row.values.get(metric) for row in rows]
        if times:
            reading.series.append(metric.series(times.copy(), values, parser.origin))
        else:
            reading.scalars.append(metric.scalar(values[0]))
    if not events and lines.number > 2:
        lines.reject(1)
    if events and not any(one.is_counted and not one.is_hidden for one in events.values()):
        reading.status = "empty"
    return lines.judge(reading)


class Parser:
    def __init__(
        self, zen_width: int | None = None, origin: float = 0.0, renamed: Metric | None = None
    ) -> None:
        """perf counts its times from `origin`. `renamed` takes the place of a lone event."""
        self.zen_width, self.origin, self._renamed = zen_width, origin, renamed
        self.events: dict[str, _Event] = {}
        self._layout: _Csv | _Json | None = None

    def rows(self, lines: Lines) -> Iterator[Row]:
        """One for each interval, with its ratios, or else one for the whole run."""
        events, intervals = self.events, 0
        stamp, time, end = "", None, None
        counts: dict[str, float] = {}
        whole = sums = counts
        seen: set[tuple[str, ...]] = set()
        for line in lines:
            cells = (self._layout and self._layout.parse(line)) or self._unusual(line, lines)
            if not cells:
                if line.startswith(("# started on", '"# started on')) and events:
                    lines.notes.append(_SEVERAL.format(lines.path.name))
                    break
                continue
            text, source, amount, unit, name, cgroup, percent = cells
            value = None if amount[0] == "<" else number(amount)
            if value is None and amount[0] != "<":
                lines.reject()
                continue
            if text != stamp:
                stamp, time = text, number(text)
                if time is not None and end is not None and time < end:
                    lines.notes.append(_SEVERAL.format(lines.path.name))
                    break
                if time is not None and time != end:
                    if end is not None:
                        yield self._row(end, counts)
                    end, counts, seen, intervals = time, {}, set(), intervals + 1
                sums = whole if time is None else counts
            event = events.get(name) or self._new_event(name, unit)
            if len(events) * intervals > _MOST_VALUES or len(events) > _MOST_EVENTS:
                lines.notes.append(f"{lines.path.name} is too large; only its beginning is read.")
                break
            event.is_supported |= amount != _NOT_SUPPORTED
            # An event named twice, as in two groups, is one count and not two.
            key = (text, name) if name in _NOT_ADDITIVE else (text, name, source, cgroup)
            if value is not None and key not in seen and len(seen) < _MOST_SOURCES:
                seen.add(key)
                sums[name], event.is_counted = sums.get(name, 0) + value, True
                if percent != "100.00" and (share := number(percent) or 100) < event.least_running:
                    event.least_running = share
        yield self._row(end, counts)

    def _unusual(self, line: str, lines: Lines) -> Cells | None:
        """The first row, a quoted one, or a line that is none."""
        if (line := unquoted(line)).startswith(("#", "Events enabled", "Events disabled")):
            return None
        # Whatever precedes the first row is a preamble, such as the command.
        layout = self._layout = self._layout or layout_of(line)
        if layout and (cells := layout.parse(line)):
            return cells
        if not lines.ended or (not layout.is_metric(line) if layout else _STAMPED.match(line)):
            lines.reject()
        return None

    def _new_event(self, name: str, unit: str) -> _Event:
        is_hidden = bool((user := _USER_ONLY.fullmatch(name)) and user[1] in _KERNEL_ONLY)
        metric = self._renamed or Metric(name, unit, "delta")
        return self.events.setdefault(name, _Event(metric, is_hidden))

    def _row(self, end: float | None, counts: dict[str, float]) -> Row:
        values: Measured = {
            event.metric: None if event.is_hidden else counts.get(name)
            for name, event in self.events.items()
        }
        values |= ratios(counts, self.zen_width)
        return Row(None if end is None else end + self.origin, values, self.origin)


def _notes(events: dict[str, _Event]) -> Iterator[str]:
    counted = [name for name, event in events.items() if event.is_counted]
    if names := [name for name, event in events.items() if not event.is_supported]:
        yield f"Not supported here, as in most virtual machines: {_listed(names)}."
    if names := [name for name, one in events.items() if one.is_supported and not one.is_counted]:
        if counted:
            yield Note(
                f"Never counted: {_listed(names)}", "ask for fewer events, or smaller groups."
            )
        else:
            yield "Nothing was counted: the app did not run while perf watched."
    # On a hybrid CPU the percentage is also the time spent on that kind of core.
    if names := [name for name, event in events.items() if event.least_running < 99]:
        least = min(events[name].least_running for name in names)
        problem = f"Multiplexed, so estimated from as little as {least:.0f}% of the time"
        yield Note(f"{problem}: {_listed(names)}", "ask for fewer events.", "multiplexed")
    counted = [name for name in counted if name not in _NOT_ADDITIVE]
    if counted and all(map(_USER_ONLY.fullmatch, counted)):
        yield Note(
            "Only user mode was counted (`:u`)",
            "for the kernel's share and context switches, "
            "use `sudo` or set kernel.perf_event_paranoid to 1.",
        )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
