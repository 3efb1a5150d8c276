"""Markdown in which users' text stays text, on GitHub and GitLab too."""

import re
from collections.abc import Collection, Iterable, Sequence

from fleetprof.text import printable

# An underscore within a word is no markup, and function names are full of them.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?![\d.])"
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# Mentions and references are looked for in the rendered text, so a backslash does not stop them.
_REFERENCE = re.compile(r"(?<!\w)@(?=\w)|[#!](?=\d)")
_WORD_JOINER = "\u2060"
LONGEST_TEXT = 600


def escaped(text: str) -> str:
    """As one line, which is cut if it is very long."""
    text = " ".join(printable(text).split())
    text = text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
    text = _REFERENCE.sub(rf"\g<0>{_WORD_JOINER}", text)
    return _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))


def code(name: str) -> str:
    """A function's name. In a code span, the `:x:` of `ns::x::f` is not drawn as an emoji."""
    needs_span = ":" in name and name.isprintable() and not re.search(r"[`|\\]", name)
    return f"`{name}`" if needs_span else escaped(name)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], figures: Collection[str] = ()
) -> str:
    """Of cells that are Markdown already. The columns of `figures` are set to the right."""
    rule = ["--:" if heading in figures else "---" for heading in headings]
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, rule, *rows)]
    return "\n".join(lines) if len(lines) > 2 else ""
