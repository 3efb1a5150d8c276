"""Changing values in YAML text, and leaving its layout and comments as they are."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from fleetprof.spec.document import LOADER
from fleetprof.spec.problems import KeyPath

Change = Callable[[KeyPath, str, bool], str]  # from a value's place, itself, and if it is anchored


def rewritten(text: str, change: Change, comment: Callable[[str], str] = str) -> str:
    """The text is valid YAML. A value that changes is put in quotes."""
    pieces, done = [], 0

    def between(end: int) -> str:
        return re.sub("#.*", lambda found: comment(found[0]), text[done:end])

    for path, event in _scalars(text):
        start, end = event.start_mark.index, event.end_mark.index
        written = text[start:end]
        value = event.value if path is None else change(path, event.value, bool(event.anchor))
        if value != event.value:
            quoted = yaml.dump(value, default_style='"', width=math.inf, allow_unicode=True)
            anchor = f"&{event.anchor} " if event.anchor else ""
            # A block's last line ends within it.
            written = anchor + quoted.rstrip("\n") + written[len(written.rstrip()) :]
        pieces += [between(start), written]
        done = end
    return "".join(pieces) + between(len(text))


def _scalars(text: str) -> Iterator[tuple[KeyPath | None, Any]]:
    """A key has no path."""
    events: Iterator[Any] = yaml.parse(text, LOADER)

    def within(event: Any, path: KeyPath) -> Iterator[tuple[KeyPath | None, Any]]:
        if isinstance(event, yaml.ScalarEvent):
            yield path, event
        elif isinstance(event, yaml.SequenceStartEvent):
            for index, item in enumerate(until(yaml.SequenceEndEvent)):
                yield from within(item, (*path, index))
        elif isinstance(event, yaml.MappingStartEvent):
            for key in until(yaml.MappingEndEvent):
                if isinstance(key, yaml.ScalarEvent):
                    yield None, key
                name = getattr(key, "value", "")
                yield from within(next(events), path if name == "<<" else (*path, name))

    def until(kind: type) -> Iterator[Any]:
        while not isinstance(event := next(events), kind):
            yield event

    for event in events:
        yield from within(event, ())
