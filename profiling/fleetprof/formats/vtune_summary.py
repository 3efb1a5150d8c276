"""The rows of VTune's summary report: a tree of metrics, with tables inside it."""

import re
from collections.abc import Iterator

from fleetprof.formats.columns import MISSING, distinct, split_csv
from fleetprof.formats.lines import Lines, number
from fleetprof.model.readings import Scalar

_PERCENT = re.compile(r"([\d.,]+) ?%(?: .*)?")
_FIGURE = re.compile(r"-?\d[\d.,]*(?: .*|[a-zA-Z%]*)")  # and no name, such as 7z.so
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


def read_summary(remaining: Iterator[str], delimiter: str, lines: Lines) -> list[Scalar]:
    found: list[Scalar] = []
    taken: set[str] = set()
    parents: list[tuple[int, str, str]] = []  # level, name, unit
    table: list[str] = []  # the headings of an embedded table
    for line in remaining:
        cells = split_csv(line, delimiter)
        while cells and not cells[-1]:
            cells.pop()
        about_platform = bool(parents) and parents[0][1] == "Collection and Platform Info"
        if len(cells) < 2 or not re.fullmatch(r"[0-9]{1,3}(\.0+)?", cells[0]):
            # The command line is not quoted, and can hold anything.
            if cells and not about_platform:
                lines.reject()
            continue
        level, name, values = int(float(cells[0])), cells[1], cells[2:]
        if about_platform and level:
            continue
        if len(values) > 1:
            numbers = [value_of(cell)[0] for cell in values]
            pairs = zip(values, numbers, strict=True)
            if any(value is None and _FIGURE.fullmatch(cell) for cell, value in pairs):
                lines.reject()
            elif any(value is not None for value in numbers):
                if len(values) > len(table):
                    lines.reject()
                    continue
            elif not MISSING & {cell.lower() for cell in values}:
                table = values
            for heading, value in zip(table, numbers, strict=False):
                if value is not None:
                    found.append(Scalar(f"{heading}[{name}]", value, _unit(heading)))
            continue
        table = []
        while parents and parents[-1][0] >= level:
            parents.pop()
        value, unit = value_of(values[0]) if values else (None, "")
        if value is None and values and re.search(r"\d", values[0]):
            lines.reject()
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


def value_of(cell: str) -> tuple[float | None, str]:
    if percent := _PERCENT.fullmatch(cell):
        return number(percent[1]), "%"
    return number(cell.removesuffix("s")), ""


def _unit(name: str) -> str:
    return next((unit for pattern, unit in _UNITS if pattern.match(name)), "")
