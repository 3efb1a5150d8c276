"""Putting values into shell text so that each stays text, whatever quotes stand around it."""

import functools
import re
import shlex
from collections.abc import Sequence
from enum import Enum, auto

from fleetprof.spec.problems import Mistake

HOLE = "\0"  # stands for a value; no command line can hold one
_HEREDOC = re.compile(r"<<<|<<-?[ \t]*(\\?)(['\"]?)([\w.-]+)\2")  # <<< only looks like one


class _In(Enum):
    """The constructs in which a value may stand."""

    CODE = auto()  # the script itself, ( ) and $( )
    ARITHMETIC = auto()
    BACKTICKS = auto()
    BRACES = auto()  # ${ } within double quotes or a here-document
    DOUBLE_QUOTES = auto()
    SINGLE_QUOTES = auto()
    DOLLAR_QUOTES = auto()
    COMMENT = auto()
    HEREDOC = auto()
    QUOTED_HEREDOC = auto()


_Open = tuple[_In, str]  # a construct, and the text that ends it
_OPENED_BY = {
    "$((": (_In.ARITHMETIC, "))"),
    "$(": (_In.CODE, ")"),
    "(": (_In.CODE, ")"),
    "`": (_In.BACKTICKS, "`"),
    "${": (_In.BRACES, "}"),
    '"': (_In.DOUBLE_QUOTES, '"'),
    "'": (_In.SINGLE_QUOTES, "'"),
    "$'": (_In.DOLLAR_QUOTES, "'"),
    "#": (_In.COMMENT, "\n"),
}
_IN_CODE, _IN_TEXT = r"""\$\(\(?|\$'|[`'"(]|(?<![^ \t\n;&|()])#""", r"\$\(\(?|\$\{|`"
_OPENINGS = {
    **dict.fromkeys((_In.CODE, _In.ARITHMETIC, _In.BACKTICKS), re.compile(_IN_CODE)),
    **dict.fromkeys((_In.DOUBLE_QUOTES, _In.HEREDOC), re.compile(_IN_TEXT)),
    _In.BRACES: re.compile(f'{_IN_TEXT}|"'),
}


class Verbatim(str):
    """Shell text that is not to be quoted."""


Value = Verbatim | list[str]


def fill(text: str, values: Sequence[Value]) -> str:
    """Replace each HOLE with its value. A list gives a word for each item."""
    first, *rest = text.split(HOLE)
    parts = [first]
    for places, value, after in zip(_places_in(text), values, rest, strict=True):
        parts += [value if isinstance(value, Verbatim) else _quoted(value, places), after]
    return "".join(parts)


def _quoted(words: list[str], around: Sequence[_Open]) -> str:
    text, (place, end) = " ".join(words), around[-1]
    if place is _In.SINGLE_QUOTES:
        text = text.replace("'", "'\\''")
    elif place is _In.DOLLAR_QUOTES:
        text = _escaped(text, "'")
    elif place is _In.DOUBLE_QUOTES:
        text = _escaped(text, '"$`')
    elif place is _In.BRACES:  # where bash sees a process substitution even between quotes
        text = '"' + _escaped(text, '"$`').replace("(", '""(') + '"'
    elif place is _In.COMMENT:
        text = text.replace("\n", " ")
    elif place is _In.ARITHMETIC:
        if not re.fullmatch(r"[-+]?[\w.]+", text):
            raise Mistake(f"{text!r} is not a number, so it cannot stand in $(( ))")
    elif place in (_In.HEREDOC, _In.QUOTED_HEREDOC):
        if end in map(str.strip, text.split("\n")):
            raise Mistake(f"a value would end the here-document {end}")
        text = _escaped(text, "$`") if place is _In.HEREDOC else text
    else:
        text = shlex.join(words)
    return _escaped(text, "`") if _OPENED_BY["`"] in around else text


def _escaped(text: str, special: str) -> str:
    return re.sub(rf"[\\{special}]", r"\\\g<0>", text)


@functools.lru_cache(256)  # a pool fills the same text for every task
def _places_in(text: str) -> list[tuple[_Open, ...]]:
    """For each hole, the constructs that are open around it, the innermost last."""
    holes, stack, announced, at = [], [(_In.CODE, HOLE)], list[_Open](), 0
    while at < len(text):
        (place, end), step = stack[-1], 1
        if text[at] == HOLE:
            holes.append(tuple(stack))
        elif _ends(place, end, text, at):
            stack.pop()
            # A comment's newline may also start a here-document.
            step = {_In.COMMENT: 0, _In.ARITHMETIC: 2}.get(place, 1)
        elif text[at] == "\\" and (place in _OPENINGS or place is _In.DOLLAR_QUOTES):
            if text[at + 1 : at + 2] == HOLE:
                raise Mistake("a backslash stands right before a value. Remove or double it")
            step = 2
        elif place in _OPENINGS and (opening := _OPENINGS[place].match(text, at)):
            stack.append(_OPENED_BY[opening[0]])
            step = len(opening[0])
        elif place in (_In.CODE, _In.BACKTICKS) and (heredoc := _HEREDOC.match(text, at)):
            if heredoc[3]:
                is_quoted = heredoc[1] or heredoc[2]
                announced.append((_In.QUOTED_HEREDOC if is_quoted else _In.HEREDOC, heredoc[3]))
            step = len(heredoc[0])
        elif text[at] == "\n" and place in (_In.CODE, _In.BACKTICKS, _In.ARITHMETIC):
            stack += reversed(announced)
            announced.clear()
        at += step
    return holes


def _ends(place: _In, end: str, text: str, at: int) -> bool:
    if place in (_In.HEREDOC, _In.QUOTED_HEREDOC):
        return text[at - 1] == "\n" and text[at:].partition("\n")[0].lstrip("\t") == end
    return text.startswith(end, at)
