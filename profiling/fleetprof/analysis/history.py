"""A row of runs: each deciding quantity from run to run, and where it stepped."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypedDict

from fleetprof.analysis.steps import levels
from fleetprof.model.units import converted

_SAME_STEP = 2  # runs between two hosts' steps, which noise may put that far apart


class Figure(TypedDict):
    """One deciding quantity of one run."""

    app: str | None
    name: str
    variant: str | None
    host: str | None  # set where several hosts are each judged alone
    unit: str
    better: Literal["higher", "lower"]
    value: float  # the mean over rounds, as `compare` takes it
    rounds: int


class Step(NamedTuple):
    last: int  # the place of the last run at the old level
    first: int  # and of the first at the new one. Those between lack the quantity.
    before: float
    after: float
    hosts: tuple[str, ...] = ()  # where hosts are judged alone. The figures are of the first.

    @property
    def ratio(self) -> float | None:
        return self.after / self.before if self.before > 0 and self.after >= 0 else None


class Track(NamedTuple):
    app: str | None
    name: str
    variant: str | None
    unit: str
    better: Literal["higher", "lower"]
    values: dict[int, float]  # by the run's place; of the worst host, if they are judged alone
    by_host: dict[str, dict[int, float]]
    steps: list[Step]

    @property
    def title(self) -> str:
        name = self.name if self.app is None else f"{self.app}: {self.name}"
        return name if self.variant is None else f"{name} with {self.variant}"

    def verdict(self, step: Step) -> Literal["slower", "faster"]:
        return "faster" if (step.after > step.before) == (self.better == "higher") else "slower"


def tracks_of(runs: Sequence[Sequence[Figure]]) -> list[Track]:
    """Those of the newest run first."""
    found: dict[tuple[object, ...], list[Track]] = defaultdict(list)
    for place in reversed(range(len(runs))):
        for figure in runs[place]:
            _add(found[figure["app"], figure["name"], figure["variant"]], figure, place)
    tracks = [track for alike in found.values() for track in alike]
    searched = sum(1 + len(track.by_host) for track in tracks)
    for track in tracks:
        track.steps.extend(_steps(track.values, searched))
        _add_steps_of_hosts(track, searched)
    return tracks


def _add(alike: list[Track], figure: Figure, place: int) -> None:
    """A metric that was given another meaning, such as a time in place of a rate, starts anew."""
    app, name, variant, unit = figure["app"], figure["name"], figure["variant"], figure["unit"]
    for track in alike:
        value: float | None = figure["value"]
        if unit and track.unit and unit != track.unit:
            value = converted(figure["value"], unit, track.unit)
        if value is not None and track.better == figure["better"]:
            break
    else:
        alike.append(track := Track(app, name, variant, unit, figure["better"], {}, {}, []))
        value = figure["value"]
    worst = min if track.better == "higher" else max
    track.values[place] = worst(value, track.values.get(place, value))
    if figure["host"] is not None:
        track.by_host.setdefault(figure["host"], {})[place] = value


def _steps(values: dict[int, float], searched: int) -> Iterator[Step]:
    places = sorted(values)
    for old, new in pairwise(levels([values[place] for place in places], searched)):
        yield Step(places[new.start - 1], places[new.start], old.value, new.value)


def _add_steps_of_hosts(track: Track, searched: int) -> None:
    """A host may step while it is not the worst."""
    own = [(step, host) for host, one in track.by_host.items() for step in _steps(one, searched)]
    for step, host in sorted(own, key=lambda pair: -abs(pair[0].after - pair[0].before)):
        for at, known in enumerate(track.steps):
            is_near = abs(known.first - step.first) <= _SAME_STEP
            if is_near and track.verdict(known) == track.verdict(step):
                kept = known if known.hosts else step
                track.steps[at] = kept._replace(hosts=(*known.hosts, host))
                break
        else:
            track.steps.append(step._replace(hosts=(host,)))
    track.steps.sort()
