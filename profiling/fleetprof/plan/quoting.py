"""Putting values into shell text so that each stays one word of text.

A value that has any sign that could start or end code never stands where it is used. A variable
is set to it at the top of the script, and the shell does not read a variable's text as code. So a
place that was misjudged could split a value, but not run it. Only an inner shell, to which a
variable may not pass, gets a value in quotes.
"""

import functools
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from fleetprof.plan import rereading
from fleetprof.plan.syntax import Heredoc, Hole, In, parse
from fleetprof.spec.problems import Mistake, quote

Edit = tuple[int, int, str]  # from, to, and the text to put there
Value = Sequence[str]  # its words
_PLAIN = re.compile(r"[\w@%+=:,./-]+")
_INERT = re.compile(r"[\w@%+=:,./ *?\[\]{}^~-]*")
_NUMBER = re.compile(r"[-+]?\d[\w.#]*")
_AS_IT_IS = "If it is meant as shell text, add | raw"
# Bash runs the substitutions in a subscript, even in a variable's text, when it takes that text
# as a number or a name. The text may get there by any route, so the whole script is searched.
_SUBSCRIPT, _SUBSTITUTION = re.compile(r"[\w\0]\["), re.compile(r"\$[({]|`")
_EVALUATES = re.compile(
    r"\(\(|\[\[|\$\[|\w\[|\$\{!|\$\{\w+:[^-=?+]|\s-v\s"
    r"|\b(?:let|declare|typeset|local|read|unset)\s"
)
_REFERENCES = {
    In.CODE: '"${%s}"',
    In.BRACES: '"${%s}"',
    In.SINGLE_QUOTES: "'\"${%s}\"'",
    In.DOLLAR_QUOTES: "'\"${%s}\"$'",
}


class Verbatim(str):
    """Shell text that is not to be quoted."""


class Filled(NamedTuple):
    head: str  # lines that must run before the body
    body: str


def fill(
    text: str, values: Sequence[Value], others: Sequence[Edit] = (), stem: str = "_value"
) -> Filled:
    """Replace each HOLE with its value. In code, a list gives a word for each item."""
    if not values:
        return Filled("", _edited(text, others))
    names: dict[str, str] = {}
    edits = list(others)
    expanding: dict[tuple[int, int], Heredoc] = {}
    for (hole, *inner), words in zip(_places(text), values, strict=True):
        for place in reversed(inner):
            words = [_in_quotes(words, place)]
        _refuse_unsafe(words, hole)
        _refuse_subscript(text, hole, words)
        parts = []
        for word in _words_at(hole, words):
            if _may_stand(word, hole):
                parts.append(_in_quotes([word], hole, text[hole.at + 1 : hole.at + 2]))
                continue
            name = names.setdefault(word, f"{stem}{len(names) + 1}")
            parts.append(_REFERENCES.get(hole.place, "${%s}") % name)
            if hole.heredoc and hole.place is In.QUOTED_HEREDOC:
                expanding[hole.heredoc.span] = hole.heredoc
        edits.append((hole.at, hole.at + 1, " ".join(parts)))
    for heredoc in expanding.values():
        edits += _unquoting(text, heredoc)
    if names and re.search(r"\b(?:declare|typeset) +-\w*f", text):
        raise Mistake(
            f"{quote(next(iter(names)))} cannot stand in a command that copies its functions. "
            "Pass it through env"
        )
    export = "export " if re.search(r"\bexport +-\w*f", text) else ""
    head = "".join(f"{export}{name}={shlex.quote(word)}\n" for word, name in names.items())
    return Filled(head, _edited(text, edits))


def shown(text: str, values: Sequence[Value]) -> str:
    """For people to read, with each value in its place. It is never run."""
    if not values:
        return text
    edits = [
        (hole.at, hole.at + 1, shlex.join(words) if hole.place is In.CODE else " ".join(words))
        for (hole, *_), words in zip(_places(text), values, strict=True)
    ]
    return _edited(text, edits)


def _edited(text: str, edits: Sequence[Edit]) -> str:
    parts, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])


@functools.lru_cache(256)
def _places(text: str) -> list[list[Hole]]:
    """For each value, where it stands for this shell, and then for each inner one."""
    parsed = parse(text)
    places = {at: [hole] for at, hole in sorted(parsed.holes.items())}
    for hole in rereading.evaluated(parsed):
        hole.hazard = "where the shell evaluates it"
    for script in rereading.inner_scripts(parsed):
        for hole, inner in zip(script.holes, _places(script.text), strict=True):
            places[hole.at] += inner
    return list(places.values())


def _words_at(hole: Hole, words: Value) -> Value:
    return words if hole.place is In.CODE and (words or not hole.after) else [" ".join(words)]


def _may_stand(word: str, hole: Hole) -> bool:
    if hole.is_arithmetic or hole.hazard:
        return True
    if hole.heredoc and word in hole.heredoc.delimiter:
        return False
    if hole.place in (In.BRACES, In.DOLLAR_QUOTES) or (hole.place is In.HEREDOC and hole.after):
        return hole.place is In.BRACES and word.isalnum() and not hole.after
    return bool(_INERT.fullmatch(word))


def _in_quotes(words: Value, hole: Hole, following: str = "") -> str:
    _refuse_unsafe(words, hole)
    text = " ".join(words)
    if hole.is_arithmetic or hole.hazard:
        return text
    apart = '""' if hole.after else ""
    if hole.place is In.CODE:
        is_descriptor = text.isdecimal() and following in ("<", ">")
        return apart + (f"'{text}'" if is_descriptor else shlex.join(words))
    if hole.place is In.DOUBLE_QUOTES:
        return apart + re.sub(r'[\\"$`]', r"\\\g<0>", text)
    if hole.place is In.SINGLE_QUOTES:
        return text.replace("'", "'\\''")
    is_inert = (_PLAIN if hole.place is In.BRACES else _INERT).fullmatch(text)
    if not is_inert or hole.after or (hole.heredoc and text == hole.heredoc.delimiter):
        raise Mistake(
            f"{quote(text)} cannot be quoted for the inner shell where it stands. "
            """Pass it as an argument, like sh -c 'echo "$1"' sh {{ value }}"""
        )
    return text


def _refuse_unsafe(words: Value, hole: Hole) -> None:
    text = " ".join(words)
    if hole.after == "\\":
        raise Mistake("a backslash stands right before a value. Remove or double it")
    if hole.after == "$":
        raise Mistake(r"a $ stands right before a value. Remove it, or write \$ for the sign")
    if hole.is_arithmetic and not _NUMBER.fullmatch(text):
        raise Mistake(f"{quote(text)} is not a number, so it cannot stand in arithmetic")
    if hole.hazard and not hole.is_arithmetic and not _PLAIN.fullmatch(text):
        raise Mistake(f"{quote(text)} cannot stand {hole.hazard}. {_AS_IT_IS}")


def _refuse_subscript(text: str, hole: Hole, words: Value) -> None:
    before = re.sub("['\"]", "", text[max(hole.at - 4, 0) : hole.at])[-2:]
    for word in () if hole.is_arithmetic else words:
        subscript = _SUBSCRIPT.search(joined := before + word)
        start = max(subscript.end(), len(before)) if subscript else len(joined)
        if _SUBSTITUTION.search(joined, start) and _EVALUATES.search(text):
            raise Mistake(
                f"bash would run part of {quote(word)} if it took it as a number or a name, as "
                "this command may. Change the value, or move that code to a script of its own"
            )


def _unquoting(text: str, heredoc: Heredoc) -> list[Edit]:
    """The same here-document, as one in which variables are expanded."""
    if not re.fullmatch(r"\w[\w.-]*", heredoc.delimiter):
        raise Mistake(f"a value cannot stand before {quote(heredoc.delimiter)}. End it with EOF")
    signs = re.compile(r"[\\$`]").finditer(text, *heredoc.span)
    escapes = [(sign.start(), sign.end(), "\\" + sign[0]) for sign in signs]
    return [(*heredoc.delimiter_span, heredoc.delimiter), *escapes]
