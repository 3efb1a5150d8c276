"""`py-spy.gil`: for how much CPU time an app's interpreters held the GIL, by py-spy's count."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

from fleetprof.formats.lines import Lines
from fleetprof.model.readings import Reading

_SPAN = re.compile(r"(\d{1,12}\.\d+) (\d{1,12}\.\d+) (\d{1,12}\.\d+) ([1-9]\d{0,11})")


class Held(NamedTuple):
    """Of whole recordings, since py-spy tells no more than how many samples each has."""

    since: float
    until: float
    seconds: float
    samples: float


@dataclass(slots=True)
class Spied(Reading):
    held: tuple[Held, ...] = ()  # timed from the profile's first row, so on whichever clock that is


def with_held(reading: Reading, stem: Path) -> Spied:
    path = Path(f"{stem}.gil")
    spans = map(_SPAN.fullmatch, Lines(path) if path.is_file() else ())
    first = next((float(one.time.min()) for one in reading.profiles if len(one.time)), 0.0)
    numbers = (map(float, span.groups()) for span in spans if span)
    held = tuple(Held(since - first, until - first, *rest) for since, until, *rest in numbers)
    return Spied(**{one.name: getattr(reading, one.name) for one in fields(reading)}, held=held)
