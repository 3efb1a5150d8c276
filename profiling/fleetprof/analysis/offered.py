"""Whether a sweep varies the load that is offered. More of it is then neither faster nor slower."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from fleetprof.analysis.curves import Curves, Estimate, Measure, Point, curves_of
from fleetprof.analysis.wording import amount, listed
from fleetprof.model.run import StoredRun
from fleetprof.text import count

KEEPS_UP = 0.05  # a rate this close to the load follows it
# Under another name than a load's, a variable must be this close to the rate. And a rate that is
# further above a load than this is not following it.
ROUGHLY = 0.15
LEAST_UNNAMED = 10.0  # smaller numbers, such as build=1,2, equal a metric by chance
LEAST_STEP = 1.2  # between two loads; over less, a flat metric would pass for one that follows
_LOADS = re.compile(r"load|rate|offered|target|arrivals?|throughput|k?[qrtp]ps|k?i?ops|bitrate")
# A rate may well double with these, and that is the result.
_RESOURCES = re.compile(
    r"(?:n|num)?(?:thread|worker|proc|process|client|conn|connection|rank|core|cpu|job|host|node)"
    r"(?:e?s)?|pipe|pipeline|batch|depth|concurrency"
)
_MOST_TOLD = 3  # of the other metrics, in a sentence


class Line(NamedTuple):
    """The variants that differ only in the load."""

    others: str  # "sched=idle"; empty if only the load is swept
    keeps_up_to: str | None  # the highest load up to which the rate follows
    text: str


class OfferedLoad(NamedTuple):
    variable: str
    app: str
    metric: str  # which follows it
    lines: tuple[Line, ...]

    @property
    def why(self) -> str:
        return f"{self.variable} is the offered load"

    @property
    def text(self) -> str:
        """Of the first line; a headline has no room for more."""
        return self.lines[0].text


class Demand(NamedTuple):
    """What one variant was offered, in the terms of the rate that follows it."""

    app: str
    metric: str
    offered: float
    reached: float

    def hides(self, other: "Demand") -> bool:
        """Whether this rate is the lower of the two only because less was asked of it."""
        is_less = self[:2] == other[:2] and self.offered * (1 + KEEPS_UP) < other.offered
        return is_less and (1 - KEEPS_UP) * self.offered <= self.reached <= other.reached


def offered_load(run: StoredRun) -> OfferedLoad | None:
    if not (found := _followed(run)):
        return None
    curves, variable, rate, _ = found
    lines = (_line(*found, *line) for line in curves.lines(variable).items())
    return OfferedLoad(variable, rate.app, rate.name, tuple(lines))


def demands(run: StoredRun) -> dict[str | None, Demand]:
    """By variant. At one load they differ if it is each host's, and the hosts vary."""
    if not (found := _followed(run)):
        return {}
    curves, variable, rate, scale = found
    return {
        point.variant: Demand(rate.app, rate.name, scale.offered(load, own), own.value)
        for point in curves.points
        if (load := curves.variables[variable].get(point.labels.get(variable, ""), 0)) > 0
        and (own := point.estimates.get(rate))
    }


def _followed(run: StoredRun) -> "tuple[Curves, str, Measure, _Scale] | None":
    curves = curves_of(run)
    for variable in curves.variables if curves else ():
        assert curves
        for measure in filter(_may_follow, curves.measures):
            if scale := _scale(curves, variable, measure):
                return curves, variable, measure, scale
    return None


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _is_load(name: str) -> bool:
    return any(map(_LOADS.fullmatch, _words(name)))


def _may_follow(measure: Measure) -> bool:
    """A time that follows a delay is a result, and so is not one of these."""
    is_rate = measure.unit.endswith("/s") or _is_load(measure.name) or measure.name == "achieved"
    return measure.better == "higher" or (measure.better is None and is_rate)


class _Scale(NamedTuple):
    """What the metric is, where it keeps up: the load, times `factor` and hosts to this power."""

    factor: float
    power: int = 0

    def offered(self, load: float, estimate: Estimate) -> float:
        return load * self.factor * float(estimate.hosts) ** self.power

    def share(self, load: float, estimate: Estimate) -> float:
        return estimate.value / self.offered(load, estimate)


_Rates = Sequence[tuple[float, Estimate]]  # of one line, each with its load, the lowest first


def _scale(curves: Curves, variable: str, measure: Measure) -> _Scale | None:
    is_named = _is_load(variable)
    if not is_named and any(map(_RESOURCES.fullmatch, _words(variable))):
        return None
    numbers = curves.variables[variable]
    lines = [
        [
            (load, estimate)
            for point in points
            if (load := numbers[point.labels[variable]]) > 0
            and (estimate := point.estimates.get(measure))
            and estimate.value > 0
        ]
        for points in curves.lines(variable).values()
    ]
    # A load is each host's or that of all, and the metric their sum or one host's.
    plain = [_Scale(1.0), _Scale(1.0, 1), _Scale(1.0, -1)]
    if is_named and (best := _best(plain, lines)):
        return best
    scaled = []
    for line in lines:
        for load, estimate in _in_step(line):
            shares = {scale: scale.share(load, estimate) for scale in plain}
            if near := [
                scale if abs(share - 1) <= KEEPS_UP else scale._replace(factor=share)
                for scale, share in shares.items()
                if is_named or (load >= LEAST_UNNAMED and abs(share - 1) <= ROUGHLY)
            ]:
                scaled += near
                break
    return _best(sorted(dict.fromkeys(scaled), key=lambda one: abs(math.log(one.factor))), lines)


def _best(scales: Sequence[_Scale], lines: Sequence[_Rates]) -> _Scale | None:
    """The one that fits the lowest loads, and then the most. Of equals, the first.

    A rate that has levelled off meets some load on its way, under a scale that it exceeded before.
    """
    fits = {}
    for scale in scales:
        shares = [[scale.share(*point) for point in line] for line in lines if line]
        met = [[abs(share - 1) <= KEEPS_UP for share in line] for line in shares]
        exceeded = sum(share > 1 + ROUGHLY for line in shares for share in line)
        if (net := sum(map(sum, met)) - exceeded) > 0:
            fits[scale] = sum(line[0] for line in met), net
    return max(fits, key=fits.__getitem__, default=None)


def _in_step(line: _Rates) -> Iterator[tuple[float, Estimate]]:
    """The points from which the metric grows to the next in proportion to the load."""
    for at, (load, estimate) in enumerate(line):
        for higher, then in line[at + 1 :]:
            if higher >= LEAST_STEP * load:
                if abs(then.value / higher / (estimate.value / load) - 1) <= KEEPS_UP:
                    yield load, estimate
                break


def _line(
    curves: Curves, variable: str, rate: Measure, scale: _Scale, others: str, points: list[Point]
) -> Line:
    numbers = curves.variables[variable]
    # To load tools, 0 means "as much as it takes".
    points = [point for point in points if numbers[point.labels[variable]] > 0]

    def at(point: Point) -> str:
        return f"{variable}={point.labels[variable]}"

    def share(point: Point) -> float:
        return scale.share(numbers[point.labels[variable]], point.estimates[rate])

    def reached(point: Point) -> str:
        return amount(point.estimates[rate].value, rate.unit)

    # A failure says nothing of the rate, so the rounds and the loads that gave one speak for it.
    rated = [point for point in points if rate in point.estimates]
    above = [point for point in rated if share(point) > 1 + ROUGHLY]
    rated = [point for point in rated if point not in above]
    kept = list(takewhile(lambda point: share(point) >= 1 - KEEPS_UP, rated))
    text = f"With {others}, {rate.title}" if others else rate.title
    if kept:
        verb = "keeps up with" if scale.factor == 1 else "grows in step with"
        text += f" {verb} the offered load up to {at(kept[-1])} ({reached(kept[-1])})"
        text += ", the highest that was tried" * (kept[-1] is points[-1])
    elif rated:
        which = "offered load" if rated[0] is points[0] else "load at which it could be judged"
        text += f" does not keep up with the lowest {which}"
    else:
        text += " does not follow the offered load" if above else " was not measured"
    for point in rated[len(kept) :][:1]:
        text += f"; at {at(point)} it is {reached(point)}"
    for point in above[:1]:
        text += f"; at {at(point)} it is {reached(point)}, more than was offered"
    silent = [at(point) for point in points if not point.failed and rate not in point.estimates]
    if silent and (rated or above):
        text += f"; at {listed(silent)} it was not measured"
    if failed := [_failure(point, at(point)) for point in points if point.failed]:
        text += f"; {listed(failed)} failed"
    measured = [point for point in points if point.estimates]
    if measured[1:] and (moves := _moves(measured[0], measured[-1], rate)):
        text += f". From {at(measured[0])} to {at(measured[-1])}, {listed(moves, _MOST_TOLD)}"
    return Line(others, kept[-1].labels[variable] if kept else None, text)


def _failure(point: Point, name: str) -> str:
    rounds = "a round" if point.failed == 1 else count(point.failed, "round")
    return f"{rounds} of {name}" if point.estimates else name


def _moves(first: Point, last: Point, rate: Measure) -> list[str]:
    """How the other metrics go. What is better when lower, as a latency is, comes first."""
    shared = [one for one in first.estimates if one in last.estimates and one != rate]
    told = []
    for one in sorted(shared, key=lambda one: (one.better != "lower", one.better is None)):
        before, after = (amount(p.estimates[one].value, one.unit) for p in (first, last))
        if not one.is_runtime and before != after:
            told.append(f"{one.title} goes from {before} to {after}")
    return told
