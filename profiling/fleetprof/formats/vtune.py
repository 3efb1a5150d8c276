"""VTune's CSV reports: summary as scalars, hotspots and top-down as stacks."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fleetprof.formats.columns import MISSING, distinct, split_csv
from fleetprof.formats.lines import Lines, number
from fleetprof.model.profiles import Frame, Profile, StackTable
from fleetprof.model.readings import Note, Reading, Scalar

_ROOT = "Total"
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
_PERCENT = re.compile(r"([\d.,]+) ?%(?: .*)?")
_SHARES = {
    "Retiring": "topdown.retiring",
    "Bad Speculation": "topdown.bad_speculation",
    "Front-End Bound": "topdown.frontend",
    "Back-End Bound": "topdown.backend",
}
_UNITS = (
    (re.compile(r".*\bTime$"), "s"),
    (re.compile(r".*Frequency$"), "Hz"),
    (re.compile(r".*\bBound$|Retiring$|Bad Speculation$|.*\(%\)$"), "%"),
)
_INHERITING = re.compile(r"Idle|Poor|Ok|Ideal|Over")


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


def read_vtune(path: Path, table: StackTable) -> Reading:
    """Any one report. Stacks begin with `Total`, and weigh milliseconds of CPU."""
    lines = Lines(path)
    remaining = iter(lines)
    header = next(filter(None, map(header_of, remaining)), None)
    reading = Reading()
    if header and header.report == "summary":
        reading.scalars = _summary(remaining, header, lines)
    elif header:
        reading.profiles = _profiles(remaining, header, lines, table)
    elif lines.number:
        problem = f"{path.name} has no header of a summary, hotspots or top-down report"
        return Reading("damaged", [Note(problem, "report again with -format csv.")])
    return lines.judge(reading)


def read_vtune_reports(paths: Iterable[Path], table: StackTable) -> Reading:
    """The reports of one result, as one reading. The deepest stacks stand for the rest."""
    readings = [read_vtune(path, table) for path in paths]
    profiled = [reading for reading in readings if reading.profiles]
    best = max(
        profiled, key=lambda one: (one.status == "ok", _depth(one.profiles[0])), default=None
    )
    statuses = {reading.status for reading in readings}
    return Reading(
        "damaged" if "damaged" in statuses else "ok" if "ok" in statuses else "empty",
        [note for reading in readings for note in reading.notes],
        profiles=best.profiles if best else [],
        scalars=[scalar for reading in readings for scalar in reading.scalars],
    )


def _depth(profile: Profile) -> int:
    return max(map(len, profile.table.paths(profile.stack)))


def _profiles(
    remaining: Iterator[str], header: Header, lines: Lines, table: StackTable
) -> list[Profile]:
    function = header.place(*_FIRST_COLUMNS) or 0
    timed = header.place(*_SELF)
    own = header.place(*_SELF, *_TICKS)
    amount = header.names.index("cpu time:total") if own is None else own
    weights: dict[tuple[Frame, ...], float] = {}
    path: list[tuple[int, tuple[Frame, ...]]] = []  # the callers' indents and stacks
    gap = header.delimiter
    indented = re.compile(rf'(?:(?:"[^"]*"|[^{gap}])*+[{gap}]){{{function}}}([ "]*)')
    for line in remaining:
        # The indent stands before the opening quote; a spreadsheet moves it inside.
        indent = match[1].count(" ") if (match := indented.match(line)) else 0
        cells = split_csv(line.lstrip(" "), header.delimiter)
        is_message = line.startswith(("vtune: ", "amplxe: ", "war:"))
        if not any(cells) or is_message or cells[0].lower() == header.names[0]:
            continue
        cut = not lines.ended and len(cells) < len(header.names)
        if len(cells) <= max(function, amount) or any(cells[len(header.names) :]) or cut:
            lines.reject()
            continue
        name = cells[function].replace(";", ":") or "[unknown]"
        if header.report == "hotspots" and name == _ROOT:
            continue  # a sum that a spreadsheet added
        while path and (header.report == "hotspots" or path[-1][0] >= indent):
            path.pop()
        caller = path[-1][1] if path else () if name == _ROOT else (Frame(_ROOT),)
        stack = (*caller, _frame(name, dict(zip(header.names, cells, strict=False))))
        if len(path) < _DEEPEST:
            path.append((indent, stack))
        value = number(cells[amount].rstrip("s%"))
        if value is None or not 0 <= value < 1e30:
            # The row still names the caller of those below it.
            if cells[amount].lower() not in MISSING:
                lines.reject()
            continue
        if value:
            weights[stack] = weights.get(stack, 0) + value
            if own is None and caller in weights:
                weights[caller] -= value
    scale = 1 if timed is None else 1000
    weights = {stack: round(value * scale, 9) for stack, value in weights.items() if value > 1e-9}
    event = "cpu-time" if timed is not None else "percent" if own is None else "cycles"
    unit = event if timed is None else "milliseconds"
    profile = Profile.of(table, weights, weights.values(), kind="cpu", unit=unit, event=event)
    return [profile] if weights else []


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


def _summary(remaining: Iterator[str], header: Header, lines: Lines) -> list[Scalar]:
    found: list[Scalar] = []
    taken: set[str] = set()
    parents: list[tuple[int, str, str]] = []  # level, name, unit
    table: list[str] = []  # the headings of an embedded table
    for line in remaining:
        cells = split_csv(line, header.delimiter)
        while cells and not cells[-1]:
            cells.pop()
        about_platform = bool(parents) and parents[0][1] == "Collection and Platform Info"
        if len(cells) < 2 or not re.fullmatch(r"[0-9]{1,3}", cells[0]):
            # The command line is not quoted, and can hold anything.
            if cells and not about_platform and not line.startswith(("vtune: ", "amplxe: ")):
                lines.reject()
            continue
        level, name, values = int(cells[0]), cells[1], cells[2:]
        if about_platform and level:
            continue
        if len(values) > 1:
            numbers = [_value(cell)[0] for cell in values]
            if all(value is None for value in numbers):
                table = values
            elif not table:
                lines.reject()
            for heading, value in zip(table, numbers, strict=False):
                if value is not None:
                    found.append(Scalar(f"{heading}[{name}]", value, _unit(heading)))
            continue
        table = []
        while parents and parents[-1][0] >= level:
            parents.pop()
        value, unit = _value(values[0]) if values else (None, "")
        above = parents[-1][2] if parents else ""
        is_core = name.endswith("-core)")
        inherits = above == "%" or is_core or _INHERITING.fullmatch(name)
        unit = unit or _unit(name) or (above if inherits else "")
        metric = name
        for _, parent, _ in reversed(parents):
            if metric in taken or (is_core and metric == name):
                metric = f"{parent}/{metric}"
        parents.append((level, name, unit))
        if values:
            taken.add(metric)
            found.append(Scalar(metric, value, unit))
    names = distinct(scalar.metric for scalar in found)
    found = [Scalar(name, one.value, one.unit) for name, one in zip(names, found, strict=True)]
    known = {scalar.metric: scalar.value for scalar in found}
    # Under perf's names too, so that findings and comparisons see them.
    found += [Scalar(ours, known[name], "%") for name, ours in _SHARES.items() if name in known]
    if cpi := known.get("CPI Rate"):
        found.append(Scalar("ipc", 1 / cpi, "insn/cycle"))
    return found


def _value(cell: str) -> tuple[float | None, str]:
    if percent := _PERCENT.fullmatch(cell):
        return number(percent[1]), "%"
    return number(cell.removesuffix("s")), ""


def _unit(name: str) -> str:
    return next((unit for pattern, unit in _UNITS if pattern.match(name)), "")
