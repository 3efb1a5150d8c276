"""Mistakes in a file, as sentences with a place, gathered so that all are told at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError, ValidationError

from fleetprof.errors import UsageError

KeyPath = tuple[str | int, ...]
MOST_TOLD = 100


class Mistake(ValueError):
    """A wrong value, with the fix. Whoever catches it knows the place, and lets our bugs pass."""


class Problem(NamedTuple):
    path: KeyPath
    text: str
    line: int = 0  # within a value of several lines, from 1
    lacks: str | int | None = None  # a key that is not there, or is misspelt


class Problems:
    """Finished lines. Each file's are told in the order of the file."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[int, int]] = {}
        self._sources: dict[str, int] = {}

    def add(self, text: str) -> None:
        source, _, rest = text.partition(":")
        line = rest.partition(":")[0]
        rank = self._sources.setdefault(source, len(self._sources))
        self._found[text] = (rank, int(line) if line.isdecimal() and len(line) < 10 else 0)
        if len(self._found) > MOST_TOLD:
            self.raise_any()

    def __len__(self) -> int:
        return len(self._found)

    @contextmanager
    def gathering(self, place: str = "") -> Iterator[None]:
        """Note a UsageError, or a Mistake that was made at `place`, and go on."""
        try:
            yield
        except Mistake as error:
            self.add(f"{place}: {error}")
        except UsageError as error:
            for text in error.problems:
                self.add(text)

    def raise_any(self) -> None:
        lines = sorted(self._found, key=self._found.__getitem__)
        if len(lines) > MOST_TOLD:
            lines[MOST_TOLD:] = ["There are more problems. Mend these first."]
        if lines:
            raise UsageError(*lines)


def quote(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = str(value).replace("\n", r"\n")
    return f'"{text[:77]}..."' if len(text) > 80 else f'"{text}"' if text else "nothing"


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    known = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower()[:100], known, n=1, cutoff=cutoff)
    return known[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A question if `word` is nearly one of the choices, or else the choices."""
    known = list(choices)
    if close := closest(word, known[:2000]):
        return f'Did you mean "{close}"?'
    if not known:
        return "Remove it."
    return f"Choose from: {', '.join(known[:30])}{', ...' if len(known) > 30 else '.'}"


def refusal(problems: Iterable[Problem]) -> ValidationError:
    """Several problems as one error. Raised in a validator, their paths go below its own."""
    # The Problem travels whole: pydantic cannot hold text with a file name that is not UTF-8.
    details = [
        InitErrorDetails(type=PydanticCustomError("problem", "", {"it": p}), loc=p.path, input=None)
        for p in problems
    ]
    return ValidationError.from_exception_data("cluster file", details)


def explain(error: ValidationError, data: Any) -> list[Problem]:
    found: dict[KeyPath, Problem] = {}
    ours = []
    for detail in error.errors(include_url=False):
        if detail["type"] == "problem":
            path = tuple(part for part in detail["loc"] if part != "[key]")
            ours.append(detail["ctx"]["it"]._replace(path=path))
            continue
        path = _written_path(detail, data)
        # Each arm of a union reports an error. One about the value says more than "wrong type".
        if path not in found or not detail["type"].endswith("_type"):
            lacks = path[-1] if detail["type"] == "missing" else None
            found[path] = Problem(path, _sentence(detail), lacks=lacks)
    return [*ours, *found.values()]


def _written_path(detail: ErrorDetails, data: Any) -> KeyPath:
    """The error's path without the steps that pydantic adds for unions and keys."""
    path = []
    for part in detail["loc"]:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if in_list or (isinstance(data, dict) and part in data):
            path.append(part)
            data = data[part]
    return (*path, detail["loc"][-1]) if detail["type"] == "missing" else tuple(path)


_EXPECTED = {
    "int": "a whole number. Write it like 4",
    "float": "a number. Write it like 2.5",
    "finite": "a number. Write it like 2.5",
    "bool": "true or false. Write one of them",
    "string": "text. If it is text, put it in quotes",
    "path": "a path. If it is one, put it in quotes",
    "list": "a list. Write it like [a, b]",
    "tuple": "a list. Write it like [a, b]",
    "dict": "keys and values. Write them like {key: value}",
    "model": "keys and values. Write them like {key: value}",
}
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


def _sentence(detail: ErrorDetails) -> str:
    kind, given, context = detail["type"], detail["input"], detail.get("ctx", {})
    if kind in ("value_error", "assertion_error"):
        return str(context["error"])
    if kind == "missing":
        return "is missing. Add it."
    if kind in ("too_short", "string_too_short") and not given:
        return "is empty. Give it a value, or remove it."
    if kind == "literal_error":
        choices = [part.strip("' ") for part in context["expected"].replace(" or ", ",").split(",")]
        return f"{quote(given)} is not a choice. {suggest(str(given), choices)}"
    for bound, words in _BOUNDS.items():
        if bound in context:
            return f"{quote(given)} is out of range. Make it {words} {context[bound]}."
    family, _, fault = kind.partition("_")
    if family in _EXPECTED and fault in ("type", "parsing", "number", "from_float"):
        return f"got {quote(given)}, but expected {_EXPECTED[family]}."
    return f"{detail['msg'][0].lower()}{detail['msg'][1:].rstrip('.')}. Change it."
