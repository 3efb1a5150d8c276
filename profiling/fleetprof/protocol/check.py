"""The one check that a message gets, where it enters the controller."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, get_args

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypeForm

from fleetprof.protocol.events import Event
from fleetprof.protocol.replies import Reply

T = TypeVar("T")


class Malformed(Exception):
    """Data from a host or a file is not of its declared type."""


def tags(union: Any, key: str) -> dict[str, Any]:
    """The members of a union, by the value that tells them apart."""
    return {tag: one for one in get_args(union) for tag in get_args(one.__annotations__[key])}


_EVENTS, _REPLIES = tags(Event, "e"), tags(Reply, "e")
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)
_adapting = threading.Lock()  # or every host's thread would build the same one


def checked(kind: TypeForm[T], data: object) -> T:
    """A copy with the declared keys alone. Nothing is converted, but for ints to floats."""
    with _adapting:
        adapter = _adapter(kind)
    try:
        return adapter.validate_python(data, strict=True)  # type: ignore[no-any-return]
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:100]
        raise Malformed(f"{place}: {first['msg']}".removeprefix(": ")) from None


def tagged(kinds: dict[str, Any], data: dict[str, Any], key: str = "e") -> Any:
    tag = data.get(key)
    if not isinstance(tag, str) or tag not in kinds:
        raise Malformed(f"{key}: {str(tag)[:40]!r} is no kind of message")
    return checked(kinds[tag], data)


def event(data: dict[str, Any]) -> Event:
    if "n" not in data or "t" not in data:
        raise Malformed("an event has no number or time")
    return tagged(_EVENTS, data)  # type: ignore[no-any-return]


def reply(data: dict[str, Any]) -> Reply:
    return tagged(_REPLIES, data)  # type: ignore[no-any-return]
