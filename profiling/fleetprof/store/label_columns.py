"""The columns that windows' labels become: the name and the type of each."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import NamedTuple


class LabelColumn(NamedTuple):
    label: str
    name: str
    type: str


def label_columns(
    values: Mapping[str, Collection[str]], taken: Collection[str]
) -> list[LabelColumn]:
    """From each label's distinct values. `taken` has the other columns' names, in lower case."""
    labels = sorted(label for label in values if label and label.isprintable())
    names = [f"label_{label}" if label.lower() in taken else label for label in labels]
    # SQL ignores case, even in quotes. If one kept the name, it would answer for the others too.
    shared, used = Counter(map(str.lower, names)), set(map(str.lower, names))
    columns = []
    for label, name in zip(labels, names, strict=True):
        if shared[name.lower()] > 1:
            numbered = (f"{name}_{number}" for number in range(1, len(used) + 1))
            name = next(one for one in numbered if one.lower() not in used)
            used.add(name.lower())
        columns.append(LabelColumn(label, name, _type(values[label])))
    return columns


def _type(texts: Collection[str]) -> str:
    """A type of number only if it loses nothing: `007` and `1.10` are text, as is `1` by `1.0`."""
    if all(map(_is_integer, texts)):
        return "BIGINT"
    is_exact = all(map(_is_number, texts)) and len(set(map(float, texts))) == len(texts)
    return "DOUBLE" if is_exact else "TEXT"


def _is_integer(text: str) -> bool:
    try:
        return str(int(text)) == text and abs(int(text)) < 2**63
    except ValueError:
        return False


def _is_number(text: str) -> bool:
    try:
        shortest = repr(number := float(text))
    except ValueError:
        return False
    spellings = shortest, shortest.removesuffix(".0"), f"{Decimal(shortest):f}"
    return math.isfinite(number) and text in spellings
