"""Long function names made short. In C++ the end tells them apart, so the middle goes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

WIDTH = 60
LONG_ARGUMENTS = 24  # shorter lists of arguments are read at a glance
Span = tuple[int, int]

# The brackets of `operator<<` and `->` open and close nothing.
_BRACKET = re.compile(r"operator ?(?:<=>|<<=?|>>=?|->|[<>]=?|\(\)) ?|->|[<>()]")
_MODULES = re.compile(r"(?<![\w:])(?:[a-z_][a-z\d_]*::)+(?=[A-Z])")


def short_name(name: str, width: int = WIDTH) -> str:
    """At most `width` characters: `std::map<…>::find(…)`, or failing that, the name's end."""
    if len(name) <= width:
        return name
    if name.startswith("<"):  # Rust's `<Type as Trait>::method` says most by those three words
        name = _MODULES.sub("", name)
        if len(name) <= width:
            return name
    spans = list(_arguments(name))
    for longest in (LONG_ARGUMENTS, 1):
        folded = _folded(name, [(start, end) for start, end in spans if end - start > longest])
        if len(folded) <= width:
            return folded
    tail = folded[len(folded) - max(width - 1, 0) :]
    return "…" + tail[max(tail.find("::" if "::" in name else "/"), 0) :]


def short_names(names: Sequence[str], width: int = WIDTH) -> list[str]:
    """As `short_name`, with `#1`, `#2` after those that would read the same."""
    shorts = {name: short_name(name, width) for name in names}
    uses, seen = Counter(shorts.values()), Counter[str]()
    for name, short in shorts.items():
        if uses[short] > 1 and short != name:
            seen[short] += 1
            number = f" #{seen[short]}"
            shorts[name] = short_name(short, width - len(number)) + number
    return [shorts[name] for name in names]


def shorten_in(text: str) -> str:
    """A sentence, without the long arguments of the functions that it names."""
    return _folded(text, long_arguments(text))


def long_arguments(text: str) -> list[Span]:
    """Where a sentence or a name has arguments that are better left out."""
    if len(text) <= WIDTH:
        return []
    return [(start, end) for start, end in _arguments(text) if end - start > LONG_ARGUMENTS]


def _arguments(text: str) -> Iterator[Span]:
    """The insides of the outermost <> and () that follow a name with no space between."""
    depth = start = name_end = 0
    for match in _BRACKET.finditer(text):
        at, token = match.start(), match[0]
        if token in "<(":
            follows_name = at and (at == name_end or text[at - 1].isalnum() or text[at - 1] == "_")
            if depth or follows_name:
                start = start if depth else at + 1
                depth += 1
        elif token not in ">)":
            name_end = match.end()
        elif depth:
            depth -= 1
            if not depth:
                name_end = at + 1
                yield start, at


def _folded(text: str, spans: Sequence[Span]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return "…".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
