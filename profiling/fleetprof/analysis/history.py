"""A row of runs: each deciding quantity from run to run, and where it stepped."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypedDict

from fleetprof.analysis.padding import NEGLIGIBLE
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
    window: str | None  # the name of the harness's window that it is of
    padding: float | None  # of a window's length, the seconds that may be fleetprof's own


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
    is_padded: bool = False  # and so kept apart from the lengths of the block alone

    @property
    def title(self) -> str:
        name = self.name if self.app is None else f"{self.app}: {self.name}"
        return name if self.variant is None else f"{name} with {self.variant}"

    def verdict(self, step: Step) -> Literal["slower", "faster"]:
        return "faster" if (step.after > step.before) == (self.better == "higher") else "slower"


def tracks_of(runs: Sequence[Sequence[Figure]]) -> list[Track]:
    """Those of the newest run first."""
    found: dict[tuple[object, ...], list[Track]] = defaultdict(list)
    unlike = _timed_in_two_ways([figure for figures in runs for figure in figures])
    for place in reversed(range(len(runs))):
        for figure in runs[place]:
            is_padded = bool(figure["padding"]) and figure["name"] in unlike
            key = figure["app"], figure["name"], figure["variant"], is_padded
            _add(found[key], figure, place, is_padded)
    tracks = [track for alike in found.values() for track in alike]
    searched = sum(1 + len(track.by_host) for track in tracks)
    for track in tracks:
        track.steps.extend(_steps(track.values, searched))
        _add_steps_of_hosts(track, searched)
    return tracks


def _timed_in_two_ways(figures: Sequence[Figure]) -> set[str]:
    """The windows that would seem to step where only the way of timing them changed."""
    short = {one["name"] for one in figures if (one["padding"] or 0) > NEGLIGIBLE * one["value"]}
    return short & {one["name"] for one in figures if one["padding"] == 0}


def _add(alike: list[Track], figure: Figure, place: int, is_padded: bool) -> None:
    """A metric that was given another meaning, such as a time in place of a rate, starts anew."""
    app, name, variant, unit = figure["app"], figure["name"], figure["variant"], figure["unit"]
    for track in alike:
        value: float | None = figure["value"]
        if unit and track.unit and unit != track.unit:
            value = converted(figure["value"], unit, track.unit)
        if value is not None and track.better == figure["better"]:
            break
    else:
        alike.append(
            track := Track(app, name, variant, unit, figure["better"], {}, {}, [], is_padded)
        )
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
