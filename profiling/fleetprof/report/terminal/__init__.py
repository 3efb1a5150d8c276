"""What commands print for people. Text from hosts is never read as markup."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table

from fleetprof.report.terminal.screen import STYLES, Screen, plain, status_text
from fleetprof.report.terminal.summary import show_summary
from fleetprof.report.terminal.tables import Column

__all__ = ["STYLES", "Column", "Screen", "plain", "show_summary", "status_text"]


def make_console() -> Console:
    return Console(highlight=False, width=400)


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    grid = Table(*header, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        grid.add_row(*map(plain, row))
    return grid
