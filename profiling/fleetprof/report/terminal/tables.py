"""Tables that fit a width. Names are shortened and text is wrapped, but no figure is touched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from textwrap import wrap
from typing import Literal

from rich.cells import cell_len
from rich.text import Text

from fleetprof.report.terminal.names import shortened

_GAP = 2
_NARROWEST = 18  # below this, a shortened name says too little


@dataclass(frozen=True, slots=True)
class Column:
    heading: str  # "\n" starts another line of it, as for a unit
    # A name is shortened, and text is wrapped. The others stay whole: a figure to the right.
    kind: Literal["name", "text", "whole", "figure"] = "name"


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
        is_name = self.column.kind == "name"
        short = shortened((cell.plain for cell in self.cells if is_name), width, self.mark)
        for cell in self.cells:
            texts = [short.get(cell.plain, cell.plain)]
            if self.column.kind == "text" and cell.cell_len > width:
                letters = width if cell.cell_len == len(cell) else width // 2
                texts = wrap(cell.plain, letters, break_on_hyphens=False)
            yield [Text(text, cell.style) for text in texts]


def laid_out(
    columns: Sequence[Column], rows: Sequence[Sequence[Text]], width: int, keys: int, mark: str
) -> Iterator[Text]:
    """Columns that do not fit go on below, where the first `keys` are repeated."""
    filled = [
        _Filled(column, list(cells), mark)
        for column, cells in zip(columns, zip(*rows, strict=True), strict=True)
    ]
    blocks = [filled[: keys + 1]]
    for one in filled[keys + 1 :]:
        if sum(each.narrowest + _GAP for each in blocks[-1]) + one.narrowest > width:
            blocks.append(filled[:keys])
        blocks[-1].append(one)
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
