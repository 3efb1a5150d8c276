"""Putting values into shell text so that each stays text, whatever quotes stand around it."""

import functools
import re
import shlex
from collections.abc import Iterator, Sequence

HOLE = "\0"  # stands for a value; no command line can hold one
_HEREDOC = re.compile(r"<<-?[ \t]*(\\?)(['\"]?)([\w.-]+)\2")
_WORD_ENDS = " \t\n;&|()"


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


def _quoted(words: list[str], places: Sequence[str]) -> str:
    text, place = " ".join(words), places[-1]
    if place == "'":
        text = text.replace("'", "'\\''")
    elif place == "$'":
        text = re.sub(r"['\\]", r"\\\g<0>", text)
    elif place in ('"', "${"):
        text = re.sub(r'["\\$`]', r"\\\g<0>", text)
        # Within ${ }, bash sees a process substitution even between quotes.
        text = text if place == '"' else '"' + text.replace("(", '""(') + '"'
    elif place == "#":
        text = text.replace("\n", " ")
    elif place == "((":
        if not re.fullmatch(r"[-+]?[\w.]+", text):
            raise ValueError(f"{text!r} is not a number, so it cannot stand in $(( ))")
    elif place.startswith("<<"):
        if place[3:] in map(str.strip, text.split("\n")):
            raise ValueError(f"a value would end the here-document {place[3:]}")
        text = text if place[2] == "'" else re.sub(r"[\\$`]", r"\\\g<0>", text)
    else:
        text = shlex.join(words)
    return re.sub(r"[\\`]", r"\\\g<0>", text) if "`" in places else text


@functools.lru_cache(256)  # a pool fills the same text for every task
def _places_in(text: str) -> list[tuple[str, ...]]:
    return list(map(tuple, _places(text)))


def _places(text: str) -> Iterator[Sequence[str]]:
    """For each hole, the constructs that are open around it, the innermost last."""
    stack, waiting, at = [""], list[str](), 0
    while at < len(text):
        place, char, step = stack[-1], text[at], 1
        in_heredoc = place.startswith("<<")
        if char == HOLE:
            yield stack
        elif in_heredoc and text[at - 1] == "\n" and _ends(text, at, place[3:]):
            stack.pop()
        elif place == "#":
            if char == "\n":
                stack.pop()
                step = 0
        elif place == "'" or place.startswith("<<'"):
            if char == place:
                stack.pop()
        elif char == "\\":
            if text[at + 1 : at + 2] == HOLE:
                raise ValueError("a backslash stands right before a value. Remove or double it")
            step = 2
        elif place == "$'":
            if char == "'":
                stack.pop()
        elif text.startswith("$((", at):
            stack.append("((")
            step = 3
        elif place == "((" and text.startswith("))", at):
            stack.pop()
            step = 2
        elif text.startswith("$(", at):
            stack.append("(")
            step = 2
        elif (
            (char in '"`' and char == place)
            or (char == ")" and place == "(")
            or (place == "${" and char == "}")
        ):
            stack.pop()
        elif text.startswith("${", at) and (place in ('"', "${") or in_heredoc):
            stack.append("${")
            step = 2
        elif char == "`" or (char == '"' and place == "${"):
            stack.append(char)
        elif place in ('"', "${") or in_heredoc:
            pass
        elif text.startswith("$'", at):
            stack.append("$'")
            step = 2
        elif char in "'\"(" or (char == "#" and (not at or text[at - 1] in _WORD_ENDS)):
            stack.append(char)
        elif text.startswith("<<<", at):
            step = 3
        elif place != "((" and (opened := _HEREDOC.match(text, at)):
            waiting.append("<<" + ("'" if opened[1] or opened[2] else '"') + opened[3])
            step = len(opened[0])
        elif char == "\n" and waiting:
            stack += reversed(waiting)
            waiting.clear()
        at += step


def _ends(text: str, at: int, delimiter: str) -> bool:
    end = text.find("\n", at)
    return text[at : len(text) if end < 0 else end].lstrip("\t") == delimiter
