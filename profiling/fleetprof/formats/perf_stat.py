"""`perf stat -x` and `perf stat -j`, in every layout."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from fleetprof.formats.columns import LIKE_THOUSANDS
from fleetprof.formats.counters import follow_from
from fleetprof.formats.gathering import TOO_LARGE
from fleetprof.formats.lines import Lines, number
from fleetprof.formats.perf_counts import CLOCK, Count, Setup, Tally, listed
from fleetprof.formats.sizes import count_lines
from fleetprof.formats.stamps import Clock
from fleetprof.model.readings import Metric, Note, Reading, Row, Values
from fleetprof.text import count

_MOST_VALUES = 5_000_000
_MOST_EVENTS = 5000
_MOST_ROWS_AT_ONCE = 500_000
OWN_METRICS = "perf's metrics"  # a note's topic
_DELIMITERS = (";", ",", "\t", "|", " ", "::", ":")
_LIKE_A_ROW = re.compile(r" *\d+[.,]\d{9}\D|.*([,;\t|])\d+\1\d+[.,]\d\d(\1|$)")
_STARTED = re.compile(r'"?# started on([\w :]{0,40})')
_QUOTED_NUMBER = re.compile(r'(?<![^,])"([1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)"(?=,)')
_METRIC_NAME = re.compile(r"[^\W\d_][^,;\t|]+")
# What perf adds to any count, and follows from those that are read.
_PLAIN_METRIC = re.compile(r"utilized|sec$|[GM]Hz|per.cycle|per insn|of all |cycles idle|null")
_JSON_COMMA = re.compile(r'(" : "?-?\d+),(\d)')
_JSON_NAN = re.compile(r'(?<=" : )-?(nan|inf)\b')
_JSON_CELLS = (
    *("interval", "source", "counter-value", "unit", "event", "cgroup"),
    *("variance", "event-runtime", "pcnt-running", "metric-unit"),
)
_JSON_IDS = ("cpu", "core", "die", "socket", "node", "cluster", "cache", "thread")

# Time, source (the CPU, socket or thread of a split count), value, unit, event, cgroup, variance,
# runtime, percent, and a metric that perf derived.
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
        # A spreadsheet may have grouped the digits, or given an exponent.
        marks, point = (f"[{some.replace(delimiter, '')}]" for some in (",. \u00a0\u202f'", ".,"))
        grouped = rf"[1-9]\d{{0,2}}(?:{marks}\d{{3}})+(?:{point}\d+)?"
        exponent = r"(?:[eE][-+]?\d+)?"
        source = (
            # A core or socket is followed by its number of CPUs, which is no part of the value.
            rf"(?:(?P<source>CPU\d+|[SN]\d+(?:-[A-Z]+\d+)*{d}\d+|.{{1,64}}?-\d+){d})??"
        )
        self._row = re.compile(
            rf"{time}{source}"
            rf"(?!\d+[.,]\d{{9}}{d})"  # the time of a row whose count is damaged is no count
            rf"(?P<value>\d+(?:[.,]\d+)?{exponent}|{grouped}|<not (?:counted|supported)>){d}"
            rf"(?P<unit>(?:[^\W\d]{cell}{{0,30}})?){d}"
            rf"(?P<event>[\w.-]++/[^/]*/\w*|\w*[^\W\d]{cell}*(?::[a-zA-Z_]\w*)*)"
            rf"(?:{d}(?P<cgroup>{cell}*))??(?:{d}(?P<variance>\d+(?:[.,]\d+)?)%)?"
            rf"{d}(?P<runtime>\d+(?:{point}\d+)?{exponent}|{grouped})"
            rf"{d}(?P<percent>\d+(?:[.,]\d\d?)?)(?:{d}(?P<metric>.*)| *)"
        )
        # The rows that the perf-stat collector records, in a pattern that is twice as fast.
        self._usual = re.compile(
            rf" *+([0-9]++\.[0-9]{{9}}){d}()([0-9]++\.?[0-9]*+(?<!\.)){d}([a-z]{{0,9}}+){d}"
            rf"([a-z][a-z_-]*+(?>:u|)){d}()()([0-9]++){d}([0-9]++\.[0-9][0-9]){d}(.*)"
        )
        self._metric_only = re.compile(rf"{time}{source}(?:\d+{d})?(?:{d}){{3}}(?P<metric>.*)")

    def parse(self, line: str) -> Cells | None:
        match = len(line) < 2000 and (self._usual.match(line) or self._row.fullmatch(line))
        return match.groups("") if match else None

    def metric(self, line: str) -> str | None:
        """That of a row which has nothing else."""
        match = self._metric_only.fullmatch(line[:2000])
        return match["metric"] if match else None


class _Json:
    def parse(self, line: str) -> Cells | None:
        fields = defaultdict(str, self._fields(line))
        fields["source"] = " ".join(filter(None, (fields[key] for key in _JSON_IDS)))
        is_row = fields["event"] and fields["counter-value"]
        return tuple(fields[key] for key in _JSON_CELLS) if is_row else None

    def metric(self, line: str) -> str | None:
        fields = self._fields(line)
        is_metric = "metric-value" in fields and "counter-value" not in fields
        return fields.get("metric-unit", "") if is_metric or line.strip() in ("[", "]") else None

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
    """perf quotes nothing, but a spreadsheet may have quoted every cell, or those with commas."""
    line = _QUOTED_NUMBER.sub(lambda match: match[1].replace(",", ""), line)
    return line if line.lstrip().startswith("{") else line.replace('"', "")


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


def read_perf_stat(path: Path, parser: "Parser | None" = None) -> Reading:
    """Series if perf printed intervals, otherwise scalars.

    Of a file that is too large, a collector's `parser` gives the beginning; an import, nothing.
    """
    is_import = parser is None
    lines, parser = Lines(path), parser or Parser(length=count_lines(path))
    recordings = defaultdict[Tally, _Columns](_Columns)
    for row in parser.rows(lines):
        recordings[parser.tally].add(row)
    if is_import and parser.is_too_large:
        return Reading("damaged", [_too_large(path.name)])
    reading = Reading(slots_per_cycle=parser.setup.zen_width, silent_when_idle=True)
    for tally, columns in recordings.items():
        reading.notes += [*tally.notes(), *columns.drop_equal_repeats(tally.repeats)]
        reading.estimated |= {*(scaled := tally.estimated())}
        reading.estimated |= follow_from((name for name, _ in tally.events), scaled)
        for metric, values in columns.values.items():
            if columns.times:
                reading.series.append(metric.series(columns.times.copy(), values, columns.start))
            else:
                reading.scalars.append(metric.scalar(values[0]))
    reading.notes = list(dict.fromkeys([*reading.notes, *parser.notes(path.name)]))
    events = [event for tally in recordings for event in tally.events.values()]
    if not events and lines.number > 2 and not parser.is_too_large:
        lines.reject(1)
    if parser.is_too_large:
        reading.status = "damaged"
    elif events and not any(one.is_counted and not one.is_hidden for one in events):
        reading.status = "empty"
    return lines.judge(reading)


def _too_large(name: str) -> Note:
    return Note(
        f"{name} is too large to be read whole: the most is {_MOST_EVENTS:,} events, "
        f"{_MOST_VALUES:,} counts, and {_MOST_ROWS_AT_ONCE:,} rows in an interval",
        "split it, or record fewer events or at a longer interval.",
        TOO_LARGE,
    )


class _Columns:
    def __init__(self) -> None:
        self.times: list[float] = []
        self.values: dict[Metric, Values] = {}
        self.start: float | None = None

    def add(self, row: Row) -> None:
        self.start = row.start
        for metric in row.values:
            if metric not in self.values:  # a ratio may first appear in any interval
                self.values[metric] = [None] * len(self.times)
        for metric, values in self.values.items():
            values.append(row.values.get(metric))
        if row.time is not None:
            self.times.append(row.time)

    def drop_equal_repeats(self, repeats: dict[str, str]) -> Iterator[str]:
        equal, other = [], []
        for metric in [metric for metric in self.values if metric.name in repeats]:
            if self.values[metric] == self.values.get(metric._replace(name=repeats[metric.name])):
                del self.values[metric]
                equal.append(metric.name)
            else:
                other.append(metric.name)
        if equal:
            some = count(len(equal), "repeated event")
            yield f"Left out, as equal to a namesake: {some} ({listed(equal)})."
        if other:
            yield Note(
                f"Events that are named more than once are numbered: {listed(other)}",
                "ratios are of those without a number.",
            )


class Parser:
    def __init__(
        self, setup: Setup | None = None, origin: float | None = None, length: int = 0
    ) -> None:
        """perf counts from `origin`, or else from the date that it wrote. `length` is in lines."""
        self.setup, self._length = setup or Setup(), length
        self._origin, self._is_placed = origin or 0.0, origin is not None
        self.tally = Tally(self.setup, 1)  # of the recording that is being read
        self.is_too_large = False
        self._layout: _Csv | _Json | None = None
        self._recordings = 1
        self._earlier_events = self._totals = self._rounded = 0
        self._variance: float | None = None
        self._metrics: Counter[str] = Counter()

    def rows(self, lines: Lines) -> Iterator[Row]:
        """One for each interval, with its ratios, or else one for the whole run."""
        total = 0
        for end, counts in self._intervals(lines):
            values, events = self.tally.measured(counts), len(self.tally.events)
            total += events
            expected = total * self._length / lines.number if lines.number > 10_000 else 0
            if max(total, expected) > _MOST_VALUES or self._earlier_events + events > _MOST_EVENTS:
                self.is_too_large = True
                return
            yield Row(None if end is None else end + self._origin, values, self._origin)

    def _intervals(self, lines: Lines) -> Iterator[tuple[float | None, list[Count]]]:
        stamp, time, end = "", None, None
        counts: list[Count] = []
        has_restarted, names, started = False, set[str](), None
        for line in lines:
            cells = (self._layout and self._layout.parse(line)) or self._unusual(line, lines)
            if not cells:
                if date := _STARTED.match(line):
                    has_restarted = bool(counts)
                    started = None if self._is_placed else Clock().read(date[1].strip())
                continue
            if cells[0] != stamp:
                stamp, time = cells[0], number(cells[0])
            if time is None and end is not None and not has_restarted:
                self._totals += 1  # of --summary
                continue
            if (row := self._count(cells)) is None:
                lines.reject()
                continue
            if counts and (has_restarted or time != end):
                yield end, counts
                counts = []
                if has_restarted or end is None or (time or 0) < end:
                    self._recordings += 1
                    self._earlier_events += len(self.tally.events)
                    self.tally, has_restarted = Tally(self.setup, self._recordings), False
            # Only now, as the last interval was of the recording before. All are dated, or none.
            if started and (self._recordings == 1 or self._origin):
                self._origin, started = started, None
            end = time
            counts.append(row)
            names.add(row.event)
            if len(counts) > _MOST_ROWS_AT_ONCE or len(names) > _MOST_EVENTS:
                self.is_too_large = True
                return
        if counts:
            yield end, counts

    def _count(self, cells: Cells) -> Count | None:
        _, source, amount, unit, event, cgroup, variance, runtime, percent, metric = cells
        value, nanoseconds = None, number(runtime) or 0
        if amount[0] != "<":
            if (value := number(amount)) is None:
                return None
            if unit in ("", "ns") and "-clock" in event and CLOCK.match(event):
                # With no unit, perf before 4.19 means milliseconds, and 6.17 nanoseconds.
                is_fine = value > nanoseconds / 1000 if nanoseconds else value.is_integer()
                value, unit = value / 1e6 if unit or is_fine else value, "msec"
            elif not amount.isdigit() and LIKE_THOUSANDS.fullmatch(amount):
                # A plain count has no fractions, and a row has one decimal mark.
                is_grouped = not unit or {amount[-4], percent[-3:-2]} == {".", ","}
                value = round(1000 * value) if is_grouped else value
            self._rounded += "E+" in amount or "e+" in amount
        elif unit in ("", "ns") and CLOCK.match(event):
            unit = "msec"
        if variance:
            self._variance = max(self._variance or 0, number(variance) or 0)
        if metric and not metric.endswith(("sec", "utilized")):
            self._note_metric(metric)
        share = 100.0 if percent in ("100.00", "") else number(percent) or 0
        is_supported = amount != "<not supported>"
        return Count(event, value, unit, source, cgroup, nanoseconds, share, is_supported)

    def _note_metric(self, text: str) -> None:
        if (name := _METRIC_NAME.search(text)) and not _PLAIN_METRIC.search(name[0]):
            is_listed = name[0] in self._metrics or len(self._metrics) < _MOST_EVENTS
            self._metrics[name[0] if is_listed else "others"] += 1

    def _unusual(self, line: str, lines: Lines) -> Cells | None:
        """The first row, a quoted one, or a line that is none."""
        if (line := unquoted(line)).startswith(("# ", "Events enabled", "Events disabled")):
            return None
        layout = self._layout = self._layout or layout_of(line)
        if layout and (cells := layout.parse(line)):
            return cells
        if layout and lines.ended and (metric := layout.metric(line)) is not None:
            self._note_metric(metric)
        # Whatever precedes the first row is a preamble, such as the command.
        elif (layout and line[:1] != "#") or not lines.ended or _LIKE_A_ROW.match(line[:2000]):
            lines.reject()
        return None

    def notes(self, name: str) -> Iterator[str]:
        if self.is_too_large:
            yield _too_large(name)
        if self._recordings > 1:
            yield Note(
                f"{name} holds {self._recordings} recordings. The later ones are named as in "
                "`cycles[recording 2]`, and have no ratios",
                "to compare them, import each from a file of its own.",
            )
        if self._totals:
            yield f"Left out, since the intervals are read: {count(self._totals, 'row')} of totals."
        if self._variance is not None:
            error = f"with a standard error of up to {self._variance:g}%"
            yield f"The counts are means of several runs (`-r`), {error}."
        if self._rounded:
            some = count(self._rounded, "count")
            yield Note(f"A spreadsheet has rounded {some}", "import the file that perf wrote.")
        if self._metrics:
            some = f"{count(self._metrics.total(), 'value')} of {listed(self._metrics)}"
            yield Note(
                f"Only counts are read, and not perf's own metrics: {some}.", None, OWN_METRICS
            )
