"""The cells and headings of PCP's tables: metrics, their hosts, instances and units."""

import re
from typing import NamedTuple

from fleetprof.formats.stamps import STAMP

_NAME = r"(?P<metric>[A-Za-z]\w*(?:\.\w+)+)"
# `host:metric["instance"]`, `local::metric` or `archive/metric`.
_BRACKETED = re.compile(rf"(?:(?P<source>[^\[\"]*)[:/])?{_NAME}(?:\[\"?(?P<instance>.*?)\"?\])?")
_DASHED = re.compile(rf"(?P<source>){_NAME}-(?P<instance>.*)")  # pmrep -o csv
_LONGEST_BRACKETED = 1000
_UNIT_WORD = (
    r"(?:none|util|count|[KMGTPE]?i?(?:byte|B)"
    r"|(?:nano|micro|milli)?sec(?:ond)?|[mun]?s|min|hour|hr)"
)
UNIT = re.compile(rf"/? ?{_UNIT_WORD}(?: x 10\^-?\d+|\^\d| ?/ ?{_UNIT_WORD})*")
WORD = re.compile(rf"{STAMP}(?!\S)|{UNIT.pattern}(?!\S)|(?:\"[^\"]*\"|\[[^\[\]]*\]|\S)+")
_SHORT_UNITS = {
    "none": "",
    "byte": "B",
    "Kbyte": "KiB",
    "Mbyte": "MiB",
    "Gbyte": "GiB",
    "Tbyte": "TiB",
    "nanosec": "ns",
    "microsec": "us",
    "millisec": "ms",
    "sec": "s",
    "second": "s",
}


class Column(NamedTuple):
    source: str
    metric: str
    instance: str = ""
    unit: str = ""

    @property
    def name(self) -> str:
        return f"{self.metric}[{self.instance}]" if self.instance else self.metric


def short_unit(unit: str) -> str:
    words = re.sub(r"[A-Za-z]+", lambda word: _SHORT_UNITS.get(word[0], word[0]), unit.strip())
    return re.sub(r"^/", "1/", re.sub(r" ?/ ?", "/", words))


def delimiter_of(line: str) -> str:
    bare = re.sub(r'"[^"]*"|\[[^\[\]]*\]', "", line[:100_000])
    if re.search(r"\d,\d+ +\S", bare) and ", " not in bare and not re.search("[\t;|]", bare):
        return " "
    return next((delimiter for delimiter in "\t;|," if delimiter in bare), " ")


def split_cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return WORD.findall(line)
    if '"' not in line and "[" not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    # pmdumptext quotes only the instance, in the middle of its cell.
    cell = rf'((?>(?:"[^"]*"|\[[^\[\]]*\]|[^{delimiter}])*))[{delimiter}]'
    return [found.strip() for found in re.findall(cell, line + delimiter)]


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if cell[:1] == cell[-1:] == '"' else cell


def header_of(line: str, delimiter: str) -> list[Column]:
    """Nothing, unless every cell is a heading."""
    if len(line) > 4096 and not re.search(r"[A-Za-z]\.\w", line[:4096]):
        return []
    cells = [unquoted(cell) for cell in split_cells(line, delimiter) if cell]
    header = []
    for cell in cells[1:] if cells and cells[0].lower() == "time" else cells:
        if not (column := column_of(cell)):
            return []
        header.append(column)
    return header


def column_of(cell: str) -> Column | None:
    # An instance may end in brackets too, but after a space: `000002 (kthreadd)`.
    name, bracket, unit = cell.removesuffix(")").rpartition("(")
    if not (bracket and cell.endswith(")") and not name.endswith(" ") and UNIT.fullmatch(unit)):
        name, unit = cell, ""
    match = _BRACKETED.fullmatch(name) if len(name) < _LONGEST_BRACKETED else None
    # In `filesys.free-/srv/a.b`, what precedes the last slash is no archive.
    if not match or re.search(r"[ /]", name[: match.start("metric")]):
        match = _DASHED.fullmatch(name) or match
    if not match:
        return None
    source = (match["source"] or "").rstrip(":").rpartition("/")[2]
    return Column(source, match["metric"], match["instance"] or "", short_unit(unit))
