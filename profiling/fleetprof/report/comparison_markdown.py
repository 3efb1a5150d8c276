"""A comparison as Markdown, for a pull request or a CI job's summary."""

import re

from fleetprof.analysis.compare import Comparison
from fleetprof.report.comparison import (
    CHANGE_HEADINGS,
    FUNCTION_HEADINGS,
    change_row,
    function_rows,
)
from fleetprof.text import printable

# An underscore within a word is no markup, and function names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def markdown(comparison: Comparison) -> str:
    parts = [
        f"### Verdict: {comparison.verdict}",
        f"**{_text(comparison.text)}**",
        _table(CHANGE_HEADINGS, [change_row(change) for change in comparison.changes]),
        _table(FUNCTION_HEADINGS, function_rows(comparison, 10)),
        "\n".join(f"- {_text(note)}" for note in comparison.notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    if not rows:
        return ""
    rule = ["---", *("---" if heading == "Verdict" else "--:" for heading in headings[1:])]
    lines = [list(headings), rule, *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).replace("\n", " ").strip())
