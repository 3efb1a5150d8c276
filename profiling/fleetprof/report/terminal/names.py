"""Long names, shortened so that those which differ still do."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, groupby, pairwise, starmap

from rich.cells import cell_len

from fleetprof.function_names import short_name


def shortened(names: Iterable[str], width: int, mark: str = "…") -> dict[str, str]:
    """Each name, and what to show of it in `width` cells. `mark` stands for what is left out."""
    shown = {name: _cut(_without_arguments(name, width, mark), width, mark) for name in names}
    for alike in _collisions(shown):
        shown |= _by_difference(alike, width, mark)
    # These differ in several places, as the variants of two swept variables do.
    if alike := [*chain(*_collisions(shown))]:
        shown |= _without_shared_words(alike, width, mark)
    for number, name in enumerate(chain(*_collisions(shown)), 1):
        if cell_len(name) > width:
            shown[name] = f"{_cut(name, width - len(f' #{number}'), mark)} #{number}"
    return shown


def _collisions(shown: dict[str, str]) -> list[list[str]]:
    names = defaultdict(list)
    for name, short in shown.items():
        names[short].append(name)
    return [alike for alike in names.values() if len(alike) > 1]


def _without_arguments(name: str, width: int, mark: str) -> str:
    if len(name) <= width or "::" not in name:
        return name
    return short_name(name, width).replace("…", mark)


def _cut(name: str, width: int, mark: str) -> str:
    """Both ends, since hosts differ at the start and functions at the end."""
    if cell_len(name) <= width:
        return name
    head = _head(name, width // 2)
    return head + mark + _head(name[::-1], width - cell_len(head) - 1)[::-1]


def _head(text: str, width: int) -> str:
    text = text[: max(width, 0)]
    while text and cell_len(text) > width:
        text = text[:-1]
    return text


def _by_difference(names: list[str], width: int, mark: str) -> dict[str, str]:
    """The start that all share, then each from the word in which it parts from its nearest."""
    shown, names = {}, sorted(names)
    shared = [0, *starmap(_shared_start, pairwise(names)), 0]
    for name, same in zip(names, map(max, pairwise(shared)), strict=True):
        word = re.search(rf"[^\W_]{{0,{width // 4}}}$", name[:same])
        start = word.start() if word else same
        # A function keeps its own name, which comes last.
        tail = _without_arguments(name, width // 2, mark).rpartition("::")[2] * ("::" in name)
        head = _head(name, width // (6 if tail else 3))
        head, rest = (head + mark, name[start:]) if start > len(head) else ("", name)
        if cell_len(head + rest) > width:
            rest = _head(rest, width - cell_len(head + tail) - 1) + mark + tail
        shown[name] = name if cell_len(name) <= width else head + rest
    return shown


def _without_shared_words(names: list[str], width: int, mark: str) -> dict[str, str]:
    words = {name: re.findall(r"[\w=]+|.", name) for name in names}
    shared = set.intersection(*map(set, words.values()))
    shown = {}
    for name in (name for name in names if cell_len(name) > width):
        runs = groupby(words[name], shared.__contains__)
        own = "".join(mark if is_shared else "".join(run) for is_shared, run in runs)
        shown[name] = _cut(own.strip(mark) if cell_len(own) > width else own, width, mark)
    return shown


def _shared_start(one: str, other: str) -> int:
    return next((at for at, letter in enumerate(one) if letter != other[at]), len(one))
