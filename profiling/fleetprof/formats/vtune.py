"""VTune's CSV reports: summary as scalars, hotspots and top-down as stacks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fleetprof.formats.columns import MISSING, distinct, split_csv
from fleetprof.formats.lines import Lines, number
from fleetprof.formats.stacks import stacks_from
from fleetprof.model.readings import Reading, Stacks
from fleetprof.model.series import Scalar
from fleetprof.model.stacks import StackTable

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


@dataclass(frozen=True, slots=True)
class Header:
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


def read_vtune(path: Path) -> Reading:
    """Any one report. Stacks begin with `Total`, and weigh milliseconds of CPU."""
    lines = Lines(path)
    remaining = iter(lines)
    header = next(filter(None, map(header_of, remaining)), None)
    reading = Reading()
    if header is None:
        if lines.number:
            problem = "has no header of a summary, hotspots or top-down report"
            return Reading("damaged", [f"{path.name} {problem}; report again with -format csv."])
    elif header.report == "summary":
        reading.scalars = _summary(remaining, header, lines)
    else:
        reading.stacks = _stacks(remaining, header, lines)
    return lines.judge(reading)


def read_vtune_reports(paths: Iterable[Path], table: StackTable | None = None) -> Reading:
    """The reports of one result, as one reading. The deepest stacks stand for the rest."""
    readings = [read_vtune(path) for path in paths]
    profiles = [reading for reading in readings if reading.stacks]
    best = max(profiles, key=lambda one: (one.status == "ok", _depth(one.stacks)), default=None)
    statuses = {reading.status for reading in readings}
    return Reading(
        "damaged" if "damaged" in statuses else "ok" if "ok" in statuses else "empty",
        [note for reading in readings for note in reading.notes],
        stacks=best.stacks if best else None,
        scalars=[scalar for reading in readings for scalar in reading.scalars],
    )


def _depth(stacks: Stacks | None) -> int:
    return max(name.count(";") for name in stacks.names) if stacks else 0


def _stacks(remaining: Iterator[str], header: Header, lines: Lines) -> Stacks | None:
    function = header.place(*_FIRST_COLUMNS) or 0
    module = header.place("module")
    timed = header.place(*_SELF)
    own = header.place(*_SELF, *_TICKS)
    amount = header.names.index("cpu time:total") if own is None else own
    weights: dict[str, float] = {}
    modules: dict[str, str] = {}
    path: list[tuple[int, str]] = []  # the callers' indents and stacks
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
        caller = path[-1][1] if path else "" if name == _ROOT else _ROOT
        stack = f"{caller};{name}" if caller else name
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
        if module is not None and module < len(cells) and cells[module] not in ("", "[Unknown]"):
            modules.setdefault(name, cells[module])
    scale = 1 if timed is None else 1000
    weights = {stack: round(value * scale, 9) for stack, value in weights.items() if value > 1e-9}
    if not weights:
        return None
    if timed is None:
        stacks = stacks_from(weights, "percent" if own is None else "cycles", None)
    else:
        stacks = stacks_from(weights, "cpu-time", 1e-3)
    stacks.modules = modules
    stacks.kernel = {name for name, binary in modules.items() if binary.startswith("vmlinux")}
    return stacks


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
            if not table or not any(_value(cell)[0] is not None for cell in values):
                table = [] if any(_value(cell)[0] is not None for cell in values) else values
                if not table:
                    lines.reject()
                continue
            for heading, cell in zip(table, values, strict=False):
                if (value := _value(cell)[0]) is not None:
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
