"""VTune's CSV reports: summary as scalars, hotspots and top-down as stacks."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fleetprof.formats.columns import Numbers, split_csv
from fleetprof.formats.decimal_marks import DecimalMarks
from fleetprof.formats.lines import Lines, number
from fleetprof.formats.vtune_summary import read_summary, value_of
from fleetprof.model.profiles import Frame, Profile, StackTable
from fleetprof.model.readings import Note, Reading
from fleetprof.text import count

_Stack = tuple[Frame, ...]
_ROOT = "Total"
_UNKNOWN = Frame("[unknown]")
_DEEPEST = 4096
_FIRST_COLUMNS = {
    "hierarchy level": "summary",
    "function stack": "top-down",
    "source function stack": "top-down",
    "function": "hotspots",
    "source function": "hotspots",
}
_SELF = ("cpu time:self", "cpu time", "cpu time:effective time:self", "cpu time:effective time")
_TICKS = ("clockticks:self", "clockticks")
_MAY_HEAD = re.compile("cpu time|clockticks|metric value", re.IGNORECASE)
# Beside the amount: what goes into a frame, and what follows from the amounts.
_READ = {*_FIRST_COLUMNS, "module", "source file", "source line", "start address", "cpu time:total"}


class Header(NamedTuple):
    report: str  # summary, hotspots or top-down
    delimiter: str
    names: list[str]  # in lower case

    def place(self, *names: str) -> int | None:
        return next((self.names.index(name) for name in names if name in self.names), None)


def header_of(line: str) -> Header | None:
    """The header of a report, if this line is one."""
    for delimiter in "\t;|,:":
        names = [name.lower() for name in split_csv(line[:100_000], delimiter)]
        while names and not names[-1]:
            names.pop()
        report = next((_FIRST_COLUMNS[name] for name in names if name in _FIRST_COLUMNS), None)
        header = Header(report or "", delimiter, names)
        measured = header.place(*_SELF, *_TICKS, "cpu time:total", "metric value") is not None
        if report and measured:
            return header
    return None


class _Report(NamedTuple):
    header: Header
    place: str  # for people
    reading: Reading


class _Row(NamedTuple):
    line: int
    indent: int
    frame: Frame
    amount: str


def read_vtune_reports(
    paths: Iterable[Path], table: StackTable, names_columns: bool = True
) -> Reading:
    """The reports of one result, as one reading. The deepest stacks stand for the rest.

    Stacks begin with `Total`, and weigh milliseconds of CPU. `names_columns`: note the columns
    of numbers that are not read.
    """
    files = [_read_file(path, table, names_columns) for path in paths]
    statuses = {whole.status for whole, _ in files}
    reports = [report for _, its in files for report in its]
    notes = [note for whole, _ in files for note in whole.notes]
    profiled = [report for report in reports if report.reading.profiles]
    best = max(
        profiled,
        key=lambda one: (one.reading.status == "ok", _depth(one.reading.profiles[0])),
        default=None,
    )
    summaries = [report for report in reports if report.reading.scalars]
    others = [one for one in profiled if best and one is not best and not _agree(one, best)]
    for other in [*others, *summaries[1:]]:
        kept = best if best and other.reading.profiles else summaries[0]
        problem = f"{other.place} is left out: it is not of the same result as {kept.place}"
        notes.append(Note(problem, "import it by itself."))
    return Reading(
        "damaged" if "damaged" in statuses else "ok" if "ok" in statuses else "empty",
        notes,
        profiles=best.reading.profiles if best else [],
        scalars=summaries[0].reading.scalars if summaries else [],
    )


def _agree(one: _Report, other: _Report) -> bool:
    """Whether they can be two views of one result."""
    first, second = one.reading.profiles[0], other.reading.profiles[0]
    return (
        one.header.report != other.header.report
        and first.unit == second.unit
        and math.isclose(first.weight.sum(), second.weight.sum(), rel_tol=0.01)
    )


def _read_file(path: Path, table: StackTable, names_columns: bool) -> tuple[Reading, list[_Report]]:
    """How the file is as a whole, and its reports."""
    lines = Lines(path)
    sections = _Sections(lines)
    reports: list[_Report] = []
    while header := sections.header:
        place = f"the report at line {lines.number} of {path.name}" if reports else path.name
        reading = Reading()
        if header.report == "summary":
            reading.scalars = read_summary(sections.body(), header.delimiter, lines)
        else:
            rows = _rows(sections.body(), header, lines, names_columns)
            reading.profiles = _profiles(rows, header, lines, table)
        reports.append(_Report(header, place, reading))
    if lines.number and not reports:
        problem = f"{path.name} has no header of a summary, hotspots or top-down report"
        return Reading("damaged", [Note(problem, "report again with -format csv.")]), []
    filled = next((one.reading for one in reports if one.reading.has_data), Reading())
    whole = lines.judge(replace(filled))
    for report in reports:
        report.reading.status = whole.status
    return whole, reports


class _Sections:
    """A file's lines, from one header to the next."""

    def __init__(self, lines: Lines) -> None:
        self._remaining = iter(lines)
        self._lines = lines
        self.header = next(filter(None, map(header_of, self._remaining)), None)

    def body(self) -> Iterator[str]:
        current, self.header = self.header, None
        for line in self._remaining:
            if line.startswith(("vtune: ", "amplxe: ", "war:")):
                continue
            # A summary's own tables have headings too, after a level.
            header = _MAY_HEAD.search(line) and not line[0].isdigit() and header_of(line)
            if not header:
                yield line
            elif header == current and header.report == "hotspots":
                name = self._lines.path.name
                self._lines.notes.append(f"{name} repeats its header; its parts are added up.")
            else:
                self.header = header
                return


def _depth(profile: Profile) -> int:
    return max(map(len, profile.table.paths(profile.stack)))


def _amount_column(header: Header) -> int:
    own = header.place(*_SELF, *_TICKS)
    return header.names.index("cpu time:total") if own is None else own


def _rows(body: Iterator[str], header: Header, lines: Lines, names_columns: bool) -> list[_Row]:
    function, amount = header.place(*_FIRST_COLUMNS) or 0, _amount_column(header)
    gap, rows, awaits_root = header.delimiter, [], header.report == "top-down"
    others = (at for at, name in enumerate(header.names) if name not in _READ and at != amount)
    unread = dict.fromkeys(others if names_columns else (), False)  # whether each holds numbers
    indented = re.compile(rf'(?:(?>(?:"[^"]*"|[^{gap}])*)[{gap}]){{{function}}}([ "]*)')
    for line in body:
        # The indent stands before the opening quote; a spreadsheet moves it inside.
        indent = match[1].count(" ") if (match := indented.match(line)) else 0
        cells = split_csv(line.lstrip(" "), header.delimiter)
        if not any(cells):
            continue
        cells = _rejoined(cells, function)
        cut = not lines.ended and len(cells) < len(header.names)
        if len(cells) <= max(function, amount) or any(cells[len(header.names) :]) or cut:
            lines.reject()
            # It keeps its place, or the rows below it would get another caller.
            rows.append(_Row(lines.number, indent, _UNKNOWN, ""))
            continue
        name = cells[function].replace(";", ":") or _UNKNOWN.function
        frame = _frame(name, dict(zip(header.names, cells, strict=False)))
        if name == _ROOT and not (indent or frame.module):
            if not awaits_root:
                continue  # a sum that a spreadsheet added
            awaits_root = False
        rows.append(_Row(lines.number, indent, frame, cells[amount]))
        for at in unread:
            unread[at] = unread[at] or (at < len(cells) and bool(value_of(cells[at])[0]))
    if names := [header.names[at] for at in sorted(unread) if unread[at]]:
        shown = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        some = count(len(names), "column")
        lines.notes.append(f"{lines.path.name} has {some} of numbers left out: {shown}.")
    return rows


def _rejoined(cells: list[str], at: int) -> list[str]:
    """A spreadsheet does not see a quote after an indent, and splits the name at its commas."""
    if cells[at:] and cells[at].startswith('"'):
        for end in range(at, len(cells)):
            if cells[end].endswith('"'):
                return [*cells[:at], ", ".join(cells[at : end + 1])[1:-1], *cells[end + 1 :]]
    return cells


def _profiles(rows: list[_Row], header: Header, lines: Lines, table: StackTable) -> list[Profile]:
    is_timed = header.place(*_SELF) is not None
    is_share = header.place(*_SELF, *_TICKS) is None  # and includes the callees' too
    written_in = "s" if is_timed else "%" if is_share else ""
    marks = DecimalMarks(lines.path, header.delimiter)
    numbers = Numbers([row.amount for row in rows], written_in, marks.reader())
    weights: dict[_Stack, float] = {}
    for row, (stack, caller) in zip(rows, _stacks(rows, header, lines), strict=True):
        value = numbers.read(row.amount)
        if value is None or not 0 <= value < 1e30:
            if row.frame is not _UNKNOWN:  # else it has been counted
                lines.reject(row.line)
        elif value:
            weights[stack] = weights.get(stack, 0) + value
            if is_share and caller in weights:
                weights[caller] -= value
    lines.notes += marks.notes
    scale = 1000 if is_timed else 1
    weights = {stack: round(value * scale, 9) for stack, value in weights.items() if value > 1e-9}
    event = "cpu-time" if is_timed else "percent" if is_share else "cycles"
    unit = "milliseconds" if is_timed else event
    profile = Profile.of(table, weights, weights.values(), kind="cpu", unit=unit, event=event)
    return [profile] if weights else []


def _stacks(rows: list[_Row], header: Header, lines: Lines) -> list[tuple[_Stack, _Stack]]:
    """Each row's stack, and that of the nearest row above it in the tree."""
    root, found, gaps = (Frame(_ROOT),), list[tuple[_Stack, _Stack]](), []
    if header.report == "hotspots":
        return [((*root, row.frame), ()) for row in rows]
    path: list[tuple[int, _Stack]] = []  # the callers' indents and stacks
    for row in rows:
        while path and path[-1][0] >= row.indent:
            path.pop()
        is_root = not path and row.frame.function == _ROOT
        above, caller = path[-1] if path else (0, () if is_root else root)
        # A level is one space, so any other step means that rows or spaces have been lost.
        is_sound = is_root or row.indent == above + 1
        stack = (*caller, row.frame) if is_sound else (*caller, _UNKNOWN, row.frame)
        gaps += [] if is_sound else [row.line]
        found.append((stack, caller))
        if len(path) < _DEEPEST:
            path.append((row.indent, stack))
    if gaps:
        problem = (
            f"{lines.path.name} has {count(len(gaps), 'row')} whose caller is missing and is shown "
            f"as {_UNKNOWN.function}, the first at line {gaps[0]}"
        )
        lines.notes.append(Note(problem, "report again, and keep every row and its indent."))
    return found


def _frame(function: str, row: dict[str, str]) -> Frame:
    known = {name: cell for name, cell in row.items() if cell and not cell.startswith("[Unknown")}
    module, address = known.get("module"), known.get("start address", "")
    return Frame(
        function,
        module,
        offset=int(address, 16) or None if re.fullmatch(r"0x[0-9a-f]+", address) else None,
        file=known.get("source file"),
        line=int(number(known.get("source line", "")) or 0) or None,
        kernel=(module or "").startswith("vmlinux"),
    )
