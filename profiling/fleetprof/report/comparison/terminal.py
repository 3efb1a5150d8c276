"""Comparisons in the terminal, and last of all, where a log's reader looks first, the gate."""

from collections.abc import Sequence

from rich.cells import cell_len

from fleetprof.analysis.compare import Comparison
from fleetprof.function_names import shorten_in
from fleetprof.report.comparison import rows
from fleetprof.report.comparison.result import Result
from fleetprof.report.terminal import Column, Screen, plain

_COLOURS = {
    **dict.fromkeys(["slower", "failed", "error", "incomplete", "not measured"], "red"),
    **dict.fromkeys(["faster", "passed"], "green"),
    "inconclusive": "yellow",
}
_WORDS = ("verdict", "gate", "side", "run")
_DETAILS = ("95% interval", "rounds", "over hosts", "limit", "gate")
_MOST_REASONS = 10


def show(result: Result, brief: bool = False) -> None:
    """`brief` is for the end of a run, whose summary has the sides and their other figures."""
    screen = Screen()
    offered = [] if brief else result.offered
    for text in offered:
        screen.say(text, "bold")
    for number, one in enumerate(result.comparisons):
        if number or brief or offered:
            screen.line()
        screen.say(one.text, f"bold {_COLOURS.get(one.outcome, '')}")
        for line in rows.why_lines(one.why):
            screen.say(shorten_in(line), indent=2)
        if one.load and one.load.differs:
            screen.say(one.load.text, "yellow")
        if not brief and one.is_judged:
            _table(screen, "", rows.side_rows(one))
        _table(screen, "What decides", rows.deciding_rows(one, result.checks_of(one)))
        if not brief:
            title = "What does not" if one.is_judged else ""
            _table(screen, title, rows.other_rows(one, every_counter=False))
        _table(screen, rows.functions_title(one.functions_of), rows.function_rows(one.functions, 5))
        _table(screen, rows.waits_title(one.why), rows.wait_rows(one.waits, 5))
        limits = [] if result.gate else _idle_limits(one)
        if notes := [*one.notes, *limits, *rows.other_windows(one)]:
            screen.heading("Notes")
            for note in notes:
                screen.say(note, indent=2)


def show_gate(result: Result, stdout_is_free: bool) -> None:
    if not result.gate:
        return
    screen = Screen(stderr=result.outcome != "passed" or not stdout_is_free)
    screen.heading(result.headline, f"bold {_COLOURS[result.outcome]}")
    reasons = result.reasons
    for reason in reasons[:_MOST_REASONS]:
        screen.say(reason, indent=2)
    if len(reasons) > _MOST_REASONS:
        screen.say(f"And {len(reasons) - _MOST_REASONS:,} more, which --json has.", indent=2)


def _idle_limits(comparison: Comparison) -> list[str]:
    return [
        f"{change.title} is worse by more than its fail_above of {rows.percent(change.fail_above)}."
        " That fails only a gate: add --fail-above."
        for change in comparison.changes
        if change.fail_above is not None and change.regressed(change.fail_above)
    ]


def _table(screen: Screen, title: str, found: Sequence[rows.Row]) -> None:
    if not found:
        return
    if title:
        screen.heading(title)
    parts = [headings := rows.headings(found)]
    width = sum(2 + max(map(cell_len, [one, *(row[one] for row in found)])) for one in headings)
    if width > screen.width and "quantity" in headings:
        # Two tables, in which the names stay whole, are easier to read than one that cuts them.
        parts = [[one for one in headings if one not in _DETAILS]]
        parts.append(["quantity", *(one for one in headings if one in _DETAILS)])
    for number, part in enumerate(parts):
        if number or not title:
            screen.line()
        cells = [
            [plain(row[one], _COLOURS.get(row[one], "") if one in _WORDS else "") for one in part]
            for row in found
        ]
        screen.table([*map(_column, part)], cells, indent=2)


def _column(heading: str) -> Column:
    if heading in rows.FIGURES:
        return Column(heading, "figure")
    return Column(heading, "whole" if heading in _WORDS else "name")
