"""The reports of sysstat: `sar`, `mpstat`, `pidstat` and `iostat` in any locale, and `sadf`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from fleetprof.formats.columns import MISSING, decimal_mark, name_and_unit
from fleetprof.formats.date_order import DateOrder, habit_of
from fleetprof.formats.lines import SUMMARIES, Lines, narrow, number
from fleetprof.formats.stamps import LONGEST_STEP_BACK, STAMP, UNDATED, Clock, is_date
from fleetprof.model.readings import Measured, Metric, Note, Row
from fleetprof.text import uncoloured

_FOR_PROGRAMS = "import the output of `sadf -d FILE -- -A`, which is made for programs."
_ISO_DATES = (
    "write the file's dates as YYYY-MM-DD, as S_TIME_FORMAT=ISO does, or import the output of "
    "`sadf -d`."
)
# Of sysstat's locales, only that of the United States has whole years and a 12-hour clock.
_AMERICAN = re.compile(r" \d\d/\d\d/\d{4} .* \d\d:\d\d:\d\d [AP]M\b")
_BANNER = re.compile(r"Linux \S+ \((?P<host>[^()]*)\)\s+(?P<date>[^\t]+?)(?:\s+_\w+_\s.*|\s*)")
_STAMPED = re.compile(rf"\s*(?P<stamp>{STAMP}|\d{{10}})(?:\s+(?P<rest>.*)|$)")
_DOTTED = re.compile(r"^((?:\d+\.\d+\.\d{4} )?\d\d)\.(\d\d)\.(\d\d)(?!\S)")  # as in Finnish
_SUMMARY = re.compile(r"[^\d\s][^:\d]{0,30}:")  # "Average:", in any language
_RESTART = re.compile(r"LINUX[ -]RESTART")
_SCALED = re.compile(r"([\d.,]+)([BkMGTP])")  # by --human
_DEVICES = frozenset(
    {"CPU", "NODE", "INTR", "IFACE", "DEV", "Device", "Device:", "FILESYSTEM", "MOUNTPOINT"}
    | {"TTY", "FAN", "TEMP", "IN", "BUS", "BAT", "FCHOST"}
)
_TASK = ("PID", "TGID", "TID", "Command")
_WORDS = ("UID", "USER", "policy", "DEVICE", "manufact", "product", "status")
_WHOLE = ("all", "-1", "sum")

Names = tuple[str, ...]


def is_report(head: list[str]) -> bool:
    """Do these first lines hold sysstat's banner, or a header that is stamped as sar's are?"""
    if any(_BANNER.fullmatch(line[:2000]) for line in head[:20]):
        return True
    stamped = [_STAMPED.fullmatch(line) for line in head[:2]]
    rows = [match["rest"].split() for match in stamped if match and match["rest"]]
    if len(rows) < 2 or len(rows[0]) > len(rows[1]):
        return False
    return _are_names(rows[0]) and not _are_names(rows[1])


@lru_cache(16)
def is_sadf(header: Names) -> bool:
    return [name.lstrip("# ").lower() for name in header[:3]] == [
        "hostname",
        "interval",
        "timestamp",
    ]


def _are_names(words: Sequence[str]) -> bool:
    return not any(word.lower() in MISSING or _value(word, "") is not None for word in words)


def _value(cell: str, name: str) -> float | None:
    value = number(cell.removesuffix("%"))
    if value is None and (scaled := _SCALED.fullmatch(cell)) and number(scaled[1]) is not None:
        power = "BkMGTP".index(scaled[2]) - (2 if "MB" in name else 1)
        return (number(scaled[1]) or 0) * 1024.0**power
    # pidstat's mark for what it may not read.
    return None if value == -1 and name.startswith("kB_") else value


@lru_cache(256)
def _roles(names: Names) -> tuple[list[int], list[int]]:
    """The places of the columns that say what a row is about, and of those that measure it."""
    # pidstat's CPU is where a task last ran.
    about = _TASK if "Command" in names else _DEVICES
    keys = [at for at, name in enumerate(names) if name in about]
    return keys, [at for at, name in enumerate(names) if at not in keys and name not in _WORDS]


def _thing(about: dict[str, str]) -> str:
    if "Command" not in about:
        node = [f"node {about['NODE']}"] if "NODE" in about else []
        return ",".join(node or (one for one in about.values() if one not in _WHOLE))
    # With -l it has the arguments too, and those may hold a password.
    command = about["Command"].removeprefix("|__").partition(" ")[0]
    if about.get("TID", "-") != "-":
        return f"{command} (thread {about['TID']})"
    return f"{command} (pid {about.get('PID') or about.get('TGID')})"


class Sections:
    """Makes the values of rows, under the many headers of one report."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._metrics: dict[tuple[str, Names, str], list[Metric]] = {}
        self._uses: Counter[tuple[str, str, str]] = Counter()

    def values(self, host: str, names: Names, cells: Sequence[str], line: int) -> Measured:
        keys, measures = _roles(names)
        thing = _thing({names[at]: cells[at] for at in keys})
        if (host, names, thing) not in self._metrics:
            self._metrics[host, names, thing] = self._name(host, names, thing)
        values: Measured = {}
        is_sound = True
        for at, metric in zip(measures, self._metrics[host, names, thing], strict=True):
            cell = cells[at]
            values[metric] = value = _value(cell, names[at])
            if value is None:
                is_sound &= cell.lower() in MISSING or number(cell) is not None
            elif cell[-1] in "kMGTP":
                self._note("has rounded sizes", "record without -h and --human.")
        if not is_sound:
            self._lines.reject(line)
        return values

    def _name(self, host: str, names: Names, thing: str) -> list[Metric]:
        metrics = []
        for at in _roles(names)[1]:
            name, unit = name_and_unit(names[at])
            # sar has `retrans/s` for both NFS and TCP.
            self._uses[host, name, thing] += 1
            name += f"#{n}" if (n := self._uses[host, name, thing]) > 1 else ""
            labels = {"host": host, "device": thing}
            labels = {label: value for label, value in labels.items() if value}
            metrics.append(Metric(name, unit, labels=tuple(labels)).of(*labels.values()))
        if words := [name for name in names if name in _WORDS]:
            self._note(f"has columns that measure nothing, and are left out: {', '.join(words)}.")
        return metrics

    def _note(self, problem: str, remedy: str | None = None) -> None:
        note = Note(f"{self._lines.path.name} {problem}", remedy, problem)
        if note not in self._lines.notes:
            self._lines.notes.append(note)


def sadf_rows(
    records: Iterator[tuple[Names, int, list[str]]], lines: Lines, near: float | None
) -> Iterator[Row]:
    """From the records of `sadf -d`, each with its header and its line's number."""
    sections, clocks = Sections(lines), dict[object, Clock]()
    order = DateOrder(lines.path, near)
    for header, line, (host, interval, stamp, *cells) in records:
        names = header[3:]
        if interval == "-1":
            lines.leave_out("of restarts and comments", SUMMARIES, line)
            continue
        if names[-1:] == ("CPU*",):  # an interrupt's rate on all CPUs, and then on each
            names = (*names[:-1], "all", *(f"CPU{n}" for n in range(len(cells) - len(names))))
        clock = clocks.get((host, header)) or clocks.setdefault((host, header), Clock(near, order))
        time, seconds = clock.read(stamp), number(interval)
        if time is None or seconds is None or len(cells) != len(names):
            lines.reject(line)
        else:
            yield Row(time, sections.values(host, names, cells, line), time - seconds)
    lines.notes += order.notes
    lines.notes += [note for clock in clocks.values() for note in clock.notes(lines.path.name)]


class Report:
    """Reads the text that is made for people."""

    def __init__(self, lines: Lines, near: float | None) -> None:
        self._lines, self._near = lines, near
        words = " ".join(islice(Lines(lines.path), 20)).split()
        mark = decimal_mark(word for word in words if number(word) is not None)
        habit = "mdy" if _AMERICAN.search(" ".join(words[:100])) else habit_of(mark)
        self._order = DateOrder(lines.path, near, habit)
        self._calendar = Clock(near, self._order)
        self._length = 0  # of the row before
        self._begin("", None)

    def _begin(self, host: str, day: float | None) -> None:
        self._host, self._names, self._sections = host, Names(), Sections(self._lines)
        self._floor = self._latest = day  # no section begins before the day, or a restart
        self._clocks: dict[Names, Clock] = {}  # each section goes through the day by itself
        self._begun: dict[str, float] = {}  # by the stamps of first headers
        self._since: float | None = None  # the time on the header
        self._moment: float | None = None  # that of the row before
        self._reports, self._first_names = 0, Names()  # of iostat, whose rows have no stamps
        self._stamp: float | None = None

    def rows(self) -> Iterator[Row]:
        lines = self._lines
        for line in filter(str.strip, map(narrow, map(uncoloured, lines))):
            # Numbers are aligned to the right, so a last row that is short has lost digits.
            is_cut = not lines.ended and len(line) < self._length and line[-1] in "0123456789.,"
            self._length = len(line) if line[-1].isdigit() else 0
            if is_cut:
                lines.reject()
            elif banner := _BANNER.fullmatch(line[:2000]):
                self._take_banner(banner["host"], banner["date"])
            elif stamped := _STAMPED.fullmatch(_DOTTED.sub(r"\1:\2:\3", line)):
                if row := self._stamped(stamped["stamp"], (stamped["rest"] or "").split()):
                    yield row
            elif row := self._unstamped(line):
                yield row
        self._take_doubts()
        lines.notes += [Note(one.problem, _ISO_DATES, one.topic) for one in self._order.notes]
        if lines.unreadable:
            lines.notes.append(
                Note("sysstat's text is made for people", f"for sar, {_FOR_PROGRAMS}")
            )

    def _take_doubts(self) -> None:
        for clock in self._clocks.values():
            self._lines.notes += clock.notes(self._lines.path.name)

    def _take_banner(self, host: str, date: str) -> None:
        self._take_doubts()
        clock, name = self._calendar, self._lines.path.name
        day = clock.read(date) if is_date(date) else None
        remedy = "record with S_TIME_FORMAT=ISO, or import the output of `sadf -d`."
        self._lines.notes += [
            Note(f"In {name}, {one.problem}", remedy, one.topic) for one in clock.doubts.values()
        ]
        if day is None:
            self._lines.notes.append(Note(f"In {name}, {date} is no known date", remedy, UNDATED))
        # A time of day may lie a little before the one that it follows, but none before the day.
        self._begin(host, None if day is None else day + LONGEST_STEP_BACK)

    def _time(self, stamp: str) -> float | None:
        clock = self._clocks.get(self._names)
        if clock:
            time = clock.read(stamp)
        else:
            clock = self._clocks[self._names] = Clock(self._near, self._order)
            if self._floor is not None:
                clock.resume(self._begun.get(stamp, self._floor))
            if (time := clock.read(stamp)) is not None:
                self._begun[stamp] = time
        if time is not None:
            self._latest = max(time, self._latest or time)
        return time

    def _stamped(self, stamp: str, words: list[str]) -> Row | None:
        if not words:  # iostat -t
            self._names = ()
            self._stamp = self._time(stamp)
            return None
        if words[0] == "COM" or _RESTART.match(" ".join(words[:2])):
            self._lines.leave_out("of restarts and comments", SUMMARIES)
            if words[0] != "COM" and self._latest is not None:
                self._floor = self._latest
            return None
        if _are_names(words):
            self._names = tuple(words)
            self._since, self._moment = self._time(stamp), None
            return None
        cells = self._fitted(words)
        time = self._time(stamp) if cells else None
        if time is None or not cells:
            self._lines.reject()
            return None
        if time == self._since and self._moment is None:
            problem = f"{self._lines.path.name} has averages since the host or the task started"
            self._lines.notes.append(Note(problem, "record with an interval.", "since boot"))
        elif self._moment not in (None, time):
            self._since = self._moment
        self._moment = time
        start = self._since if self._since is not None and self._since < time else None
        return Row(time, self._values(cells), start)

    def _unstamped(self, line: str) -> Row | None:
        words = line.split()
        if words[:2] == ["#", "Time"]:  # pidstat -h
            self._names, self._since, self._moment = tuple(words[2:]), self._moment, None
        elif words[0] in ("avg-cpu:", "Device", "Device:") or words[-1] == "Device":
            self._names = tuple(word for word in words if word != "avg-cpu:")
            self._first_names = self._first_names or self._names
            self._reports += self._names == self._first_names
        elif self._reports and (cells := self._fitted(words)):
            return self._of_iostat(cells)
        elif summary := _SUMMARY.match(line):
            if not _are_names(line[summary.end() :].split()):
                self._lines.leave_out("of averages", SUMMARIES)
        else:
            self._lines.reject()
        return None

    def _of_iostat(self, cells: list[str]) -> Row | None:
        if self._reports == 1:
            self._lines.leave_out("of a first report, which is since boot unless -y", SUMMARIES)
            return None
        time = self._stamp
        if time is None:
            problem = f"{self._lines.path.name} has no times; reports are taken as 1 s apart"
            self._lines.notes.append(Note(problem, "record with `iostat -t`.", "untimed"))
            time = (self._near or 0) + self._reports - 1
        return Row(time, self._values(cells))

    def _fitted(self, words: list[str]) -> list[str] | None:
        """Only a last column of text may hold spaces."""
        width = len(self._names)
        if not width or len(words) < width:
            return None
        if len(words) > width and self._names[-1] not in ("Command", "MOUNTPOINT", *_WORDS):
            return None
        return [*words[: width - 1], " ".join(words[width - 1 :])]

    def _values(self, cells: list[str]) -> Measured:
        return self._sections.values(self._host, self._names, cells, self._lines.number)
