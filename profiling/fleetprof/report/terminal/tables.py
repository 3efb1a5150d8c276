"""Tables that fit a width. Names are shortened and text is wrapped, but no figure is touched."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from textwrap import wrap
from typing import Literal

from rich.cells import cell_len
from rich.text import Text

from fleetprof.report.terminal.names import shortened

_GAP = 2
_MOST_HOSTS = 6  # lines of a cell
_NARROWEST = 18  # below this, a shortened name says too little


@dataclass(frozen=True, slots=True)
class Column:
    heading: str  # "\n" starts another line of it, as for a unit
    # A name is shortened, as is each in a list of hosts, and text is wrapped. The others stay
    # whole: a figure to the right.
    kind: Literal["name", "hosts", "text", "whole", "figure"] = "name"


@dataclass(slots=True)
class _Filled:
    column: Column
    cells: list[Text]
    mark: str

    @property
    def headings(self) -> list[str]:
        return self.column.heading.split("\n")

    @property
    def widest(self) -> int:
        return max(map(cell_len, [*self.headings, *(cell.plain for cell in self.cells)]))

    @property
    def narrowest(self) -> int:
        is_rigid = self.column.kind in ("whole", "figure")
        rigid = max(cell.cell_len for cell in self.cells) if is_rigid else 0
        return max(rigid, min(self.widest, _NARROWEST))

    def lines(self, width: int) -> Iterator[list[Text]]:
        """Those of each cell."""
        kind = self.column.kind
        parts = [self._parts(cell, width) for cell in self.cells]
        names = (part for own in parts for part in own if kind in ("name", "hosts"))
        short = shortened(names, width, self.mark)
        for cell, own in zip(self.cells, parts, strict=True):
            yield [Text(short.get(part, part), cell.style) for part in own]

    def _parts(self, cell: Text, width: int) -> list[str]:
        if cell.cell_len > width and self.column.kind == "text":
            return wrapped_hard(cell.plain, width)
        if cell.cell_len > width and self.column.kind == "hosts":
            hosts = re.split(r",(?![^\[]*\])", cell.plain)
            more = len(hosts) - _MOST_HOSTS
            return [*hosts[:_MOST_HOSTS], f"and {more:,} more"] if more > 1 else hosts
        return [cell.plain]


def wrapped_hard(text: str, width: int) -> list[str]:
    """Between words if it can be, but never wider than `width`."""
    letters = width if cell_len(text) <= len(text) else width // 2
    return wrap(text, max(letters, 1), break_on_hyphens=False) or [""]


def laid_out(
    columns: Sequence[Column], rows: Sequence[Sequence[Text]], width: int, keys: int, mark: str
) -> Iterator[Text]:
    """Columns that do not fit go on below, with the first `keys` again, or else rows' numbers."""
    filled = [
        _Filled(column, list(cells), mark)
        for column, cells in zip(columns, zip(*rows, strict=True), strict=True)
    ]
    blocks = [filled[: keys + 1]]
    for one in filled[keys + 1 :]:
        if sum(each.narrowest + _GAP for each in blocks[-1]) + one.narrowest > width:
            blocks.append(filled[:keys])
        blocks[-1].append(one)
    if len(blocks) > 1 and not keys:
        numbered = [[Text(str(number)), *row] for number, row in enumerate(rows, 1)]
        yield from laid_out([Column("row", "figure"), *columns], numbered, width, 1, mark)
        return
    for block in blocks:
        if block is not blocks[0]:
            yield Text()
        yield from _block(block, _widths(block, width), filled)


def _widths(block: list[_Filled], room: int) -> list[int]:
    """The widest gives way first."""
    least = [one.narrowest for one in block]
    widths = [max(low, min(one.widest, room)) for one, low in zip(block, least, strict=True)]
    for _ in range(sum(widths) + _GAP * (len(block) - 1) - room):
        if loose := [at for at, low in enumerate(least) if widths[at] > low]:
            widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def _block(block: list[_Filled], widths: list[int], table: list[_Filled]) -> Iterator[Text]:
    every_heading = [line for one in table for line in one.headings]
    columns = []
    for one, width in zip(block, widths, strict=True):
        short = shortened(every_heading, width, one.mark)
        columns.append([[Text(short[line], "dim") for line in one.headings], *one.lines(width)])
    for row in zip(*columns, strict=True):
        for cells in zip_longest(*row, fillvalue=Text()):
            parts = []
            for one, width, cell in zip(block, widths, cells, strict=True):
                space = " " * (width - cell.cell_len)
                parts += [Text(space), cell] if one.column.kind == "figure" else [cell, Text(space)]
                parts.append(Text(" " * _GAP))
            line = Text().join(parts)
            line.rstrip()
            yield line
