"""Standard output, as a person reads it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from fleetprof.report.terminal.tables import Column, laid_out, wrapped_hard
from fleetprof.text import printable, wrapped

STYLES = {
    "ok": "green",
    "running": "cyan",
    "note": "yellow",
    "skipped": "yellow",
    "partial": "yellow",
}


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def status_text(status: str) -> Text:
    return plain(status, STYLES.get(status, "red"))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich would exit 1, which here means that nothing was started


class Screen:
    """As wide as $COLUMNS or the terminal. With neither, as in a pipe or a CI log, tables take 80
    columns and sentences stay whole, since a wrapped line is harder to search than a long one.
    """

    def __init__(self, stderr: bool = False) -> None:
        self._console = _Console(highlight=False, stderr=stderr)
        columns = os.environ.get("COLUMNS", "")
        self.wraps = self._console.file.isatty() or (columns.isdecimal() and int(columns) > 0)
        self.width = (self._console.width or 80) if self.wraps else 80
        self._mark = "…" if self._console.encoding.startswith("utf") else "~"

    def line(self, text: str | Text = "", style: str = "", indent: int = 0) -> None:
        """Never wrapped: a path or a command to copy, or with no text an empty line."""
        text = text if isinstance(text, Text) else plain(text, style)
        self._console.print(Text(" " * indent if text else "") + text, soft_wrap=True)

    def say(self, text: str, style: str = "", indent: int = 0, hang: int = 2) -> None:
        """Sentences. The lines after the first are indented by `hang` more."""
        for line in printable(text).split("\n"):
            for part in wrapped(line, self.width - indent, hang) if self.wraps else [line]:
                self.line(part, style, indent)

    def quote(self, line: str, indent: int = 0) -> None:
        """A line that a program printed. Its long words are broken too."""
        line = printable(line).expandtabs()
        first, *rest = wrapped_hard(line, self.width - indent - 2) if self.wraps else [line]
        self.line("\n".join([first, *(" " * (indent + 2) + part for part in rest)]), indent=indent)

    def heading(self, title: str, style: str = "bold") -> None:
        self.line()
        self.say(title, style)

    def table(
        self,
        columns: Sequence[Column | str],
        rows: Iterable[Sequence[object]],
        indent: int = 0,
        keys: int = 1,
    ) -> None:
        """A string heads a column of names. A cell from `plain` keeps its style. With no rows,
        nothing is printed. If columns have to go on below, the first `keys` are repeated there.
        """
        given = [one if isinstance(one, Column) else Column(one) for one in columns]
        heads = [replace(one, heading=printable(one.heading).expandtabs(1)) for one in given]
        if cells := [list(map(_cell, row)) for row in rows]:
            lines = laid_out(heads, cells, self.width - indent, keys, self._mark)
            margin = Text(" " * indent)
            self.line(Text("\n").join(margin + line if line else line for line in lines))


def _cell(value: object) -> Text:
    text = value if isinstance(value, Text) else plain(value)
    return Text(text.plain.replace("\n", "\\n").replace("\t", " "), text.style)
