"""A test's parameters as labels: the same for its repeats, and in the next run."""

import contextlib
import enum
import re
from collections.abc import Sequence
from typing import Any

import pytest

# A name that someone chose. Anything else may be a repr, with a password or an address in it.
_NAME = re.compile(r"(?!.*0x[0-9a-f]{6})[\w .+-]{1,60}")


def labels_of(item: pytest.Item, cases: Sequence[object]) -> dict[str, object]:
    """`cases` are all of its function's, so that choosing among them changes no label."""
    return {
        name: value
        if _is_plain(value)
        else _id(item, name) or f"{name}{_index(name, value, cases)}"
        for name, value in _parameters(item).items()
    }


def _is_plain(value: object) -> bool:
    return isinstance(value, str | int | float)


def _parameters(item: object) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def _id(item: pytest.Item, name: str) -> str | None:
    """The part of the test's id that this parameter's `parametrize` gave, if it is a safe one."""
    given, together = _parameters(item), dict[str, tuple[str, ...]]()
    for mark in item.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        names = tuple(re.findall(r"[^,\s]+", names) if isinstance(names, str) else names)
        together |= dict.fromkeys(names, names)
    calls = list(dict.fromkeys(together.get(one, (one,)) for one in given))
    # pytest has no public way to the parts, and joins them with a sign that they may hold.
    ids = getattr(getattr(item, "callspec", None), "_idlist", ())
    if len(ids) != len(calls):
        return None
    own = together.get(name, (name,))
    id = str(ids[calls.index(own)])
    return id if _NAME.fullmatch(id) and not any(_spells(id, given[one]) for one in own) else None


def _spells(id: str, value: object) -> bool:
    """Whether it gives the value away. Beside a secret, that may be the number of an iteration."""
    if value is None or isinstance(value, enum.Enum):
        return False
    with contextlib.suppress(Exception):  # of the user's `__str__`
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        return f"-{text}-" in f"-{id}-"
    return False


def _index(name: str, value: object, cases: Sequence[object]) -> int:
    """Of the first value that is equal. pytest's own index counts the other parameters too."""
    values = {id(own[name]): own[name] for own in map(_parameters, cases) if name in own}
    for index, other in enumerate(values.values()):
        with contextlib.suppress(Exception):  # arrays, for one, are neither equal nor not
            if other is value or (type(other) is type(value) and other == value):
                return index
    return len(values)
