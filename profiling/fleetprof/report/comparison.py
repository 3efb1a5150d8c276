"""A comparison in the terminal, and the rows that its other forms share."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleetprof.analysis.changes import Change
from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.wording import amount, percent_change
from fleetprof.report.terminal import make_console
from fleetprof.text import printable

CHANGE_HEADINGS = ("Quantity", "Base", "Run", "Change", "95% interval", "Verdict")
FUNCTION_HEADINGS = ("Function (own CPU time in a round)", "Base", "Run", "Change")
_COLOURS = {"slower": "red", "faster": "green", "inconclusive": "yellow"}


def show(comparison: Comparison, console: Console | None = None) -> None:
    console = console or make_console()
    style = f"bold {_COLOURS.get(comparison.verdict, '')}"
    console.print(Text(printable(comparison.text), style), soft_wrap=True)
    # Counters that did not surely move would bury those that did.
    shown = [
        change
        for change in comparison.changes
        if change.kind != "counter" or change.verdict in ("higher", "lower")
    ]
    _table(console, CHANGE_HEADINGS, [change_row(change) for change in shown])
    _table(console, FUNCTION_HEADINGS, function_rows(comparison, 5))
    for note in comparison.notes:
        console.print(Text(printable(note), "dim"), soft_wrap=True)


def change_row(change: Change) -> tuple[str, ...]:
    return (
        change.title,
        amount(change.base, change.unit),
        amount(change.run, change.unit),
        "" if change.ratio is None else percent_change(change.ratio),
        " to ".join(map(percent_change, change.interval or ())),
        change.verdict,
    )


def function_rows(comparison: Comparison, most: int) -> list[tuple[str, ...]]:
    return [
        (
            function.function,
            amount(function.base_seconds, "s"),
            amount(function.run_seconds, "s"),
            "+" * (function.seconds_delta > 0) + amount(function.seconds_delta, "s"),
        )
        for function in comparison.functions[:most]
        if function.seconds_delta
    ]


def _table(console: Console, headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    if not rows:
        return
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="left" if heading == "Verdict" else "right", no_wrap=True)
    for name, *cells in rows:
        figures = (Text(printable(cell), _COLOURS.get(cell, "")) for cell in cells)
        table.add_row(Text(printable(name)), *figures)
    console.print()
    console.print(table)
