"""A comparison as text: for the terminal, as Markdown for a pull request, and as JUnit XML."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rich.console import Console
from rich.table import Table

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.compare.changes import Change
from fleetprof.analysis.wording import amount, percent_change
from fleetprof.report.terminal import make_console, plain
from fleetprof.text import printable

CHANGE_HEADINGS = ("Quantity", "Base", "Run", "Change", "95% interval", "Verdict")
FUNCTION_HEADINGS = ("Function (own CPU time in a round)", "Base", "Run", "Change")
_COLOURS = {"slower": "red", "faster": "green", "inconclusive": "yellow"}
# An underscore within a word is no markup, and function names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def show(comparison: Comparison) -> None:
    console = make_console()
    style = f"bold {_COLOURS.get(comparison.verdict, '')}"
    console.print(plain(comparison.text, style), soft_wrap=True)
    # Counters that did not surely move would bury those that did.
    shown = [
        change
        for change in comparison.changes
        if change.kind != "counter" or change.verdict in ("higher", "lower")
    ]
    _table(console, CHANGE_HEADINGS, [change_row(change) for change in shown])
    _table(console, FUNCTION_HEADINGS, function_rows(comparison, 5))
    for note in comparison.notes:
        console.print(plain(note, "dim"), soft_wrap=True)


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
        figures = (plain(cell, _COLOURS.get(cell, "")) for cell in cells)
        table.add_row(plain(name), *figures)
    console.print()
    console.print(table)


def markdown(comparison: Comparison) -> str:
    parts = [
        f"### Verdict: {comparison.verdict}",
        f"**{_escaped(comparison.text)}**",
        _markdown_table(CHANGE_HEADINGS, [change_row(change) for change in comparison.changes]),
        _markdown_table(FUNCTION_HEADINGS, function_rows(comparison, 10)),
        "\n".join(f"- {_escaped(note)}" for note in comparison.notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _markdown_table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    if not rows:
        return ""
    rule = ["---", *("---" if heading == "Verdict" else "--:" for heading in headings[1:])]
    lines = [list(headings), rule, *([_escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).replace("\n", " ").strip())


def junit(comparison: Comparison, limit: float = 0.0) -> str:
    """A test fails if it is surely slower, by more than `limit`; an inconclusive one is skipped."""
    name = _xml(f"{comparison.run.label} against {comparison.base.label}")
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=name)
    for change in comparison.changes:
        if change.decides:
            _case(suite, change, comparison, limit)
    if not len(suite):
        case = SubElement(suite, "testcase", classname="fleetprof", name="comparison")
        SubElement(case, "skipped", message=_xml(comparison.text))
    suite.set("tests", str(len(suite)))
    for count, outcome in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(count, str(len(suite.findall(f"testcase/{outcome}"))))
    SubElement(suite, "system-out").text = _xml("\n".join([comparison.text, *comparison.notes]))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(suite: Element, change: Change, comparison: Comparison, limit: float) -> None:
    classname = _xml("fleetprof" if change.app is None else f"fleetprof.{change.app}")
    case = SubElement(suite, "testcase", classname=classname, name=_xml(change.name))
    _, base, run, percent, interval, verdict = change_row(change)
    figures = "; ".join(filter(None, [percent, interval and f"95% interval {interval}"]))
    message = _xml(f"{verdict}: {run} against {base}" + (f" ({figures})" if figures else ""))
    if change.regressed(limit):
        where = "\n".join(f"{row[0]}: {row[-1]}" for row in function_rows(comparison, 10))
        SubElement(case, "failure", message=message, type="regression").text = _xml(where)
    elif change.verdict == "inconclusive":
        SubElement(case, "skipped", message=message)
    else:
        SubElement(case, "system-out").text = message


def _xml(text: str) -> str:
    """XML 1.0 cannot hold most control characters, nor these two, even as references."""
    return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
