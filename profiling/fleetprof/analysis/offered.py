"""Whether a sweep varies the load that is offered. More of it is then neither faster nor slower."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from fleetprof.analysis.curves import Curves, Estimate, Measure, Point, curves_of
from fleetprof.analysis.wording import amount, listed
from fleetprof.model.run import StoredRun

KEEPS_UP = 0.05  # a rate this close to the load follows it
ROUGHLY = 0.15  # under another name than a load's, a variable must be this close to the rate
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


def offered_load(run: StoredRun) -> OfferedLoad | None:
    curves = curves_of(run)
    for variable in curves.variables if curves else ():
        assert curves
        for measure in filter(_may_follow, curves.measures):
            if scale := _scale(curves, variable, measure):
                lines = (
                    _line(curves, variable, measure, scale, *line)
                    for line in curves.lines(variable).items()
                )
                return OfferedLoad(variable, measure.app, measure.name, tuple(lines))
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

    def share(self, load: float, estimate: Estimate) -> float:
        return estimate.value / (load * self.factor * float(estimate.hosts) ** self.power)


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
    steady = [point for line in lines for point in _in_step(line)]
    if is_named:
        for scale in plain:
            if any(abs(scale.share(*point) - 1) <= KEEPS_UP for line in lines for point in line):
                return scale
    for load, estimate in steady:
        shares = {scale: scale.share(load, estimate) for scale in plain}
        scale = min(plain, key=lambda one: abs(shares[one] - 1))
        off = abs(shares[scale] - 1)
        if is_named or (load >= LEAST_UNNAMED and off <= ROUGHLY):
            return scale if off <= KEEPS_UP else scale._replace(factor=shares[scale])
    return None


def _in_step(line: Sequence[tuple[float, Estimate]]) -> Iterator[tuple[float, Estimate]]:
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

    def keeps_up(point: Point) -> bool:
        own, load = point.estimates.get(rate), numbers[point.labels[variable]]
        return not point.failed and own is not None and scale.share(load, own) >= 1 - KEEPS_UP

    def reached(point: Point) -> str:
        return amount(point.estimates[rate].value, rate.unit)

    kept = list(takewhile(keeps_up, points))
    text = f"With {others}, {rate.title}" if others else rate.title
    if kept:
        verb = "keeps up with" if scale.factor == 1 else "grows in step with"
        text += f" {verb} the offered load up to {at(kept[-1])} ({reached(kept[-1])})"
    else:
        text += " does not keep up with the lowest offered load"
    if not (beyond := points[len(kept) :]):
        text += ", the highest that was tried"
    elif beyond[0].failed:
        text += f"; {at(beyond[0])} failed"
    elif rate in beyond[0].estimates:
        text += f"; at {at(beyond[0])} it is {reached(beyond[0])}"
    else:
        text += f"; at {at(beyond[0])} it was not measured"
    if failed := [at(point) for point in beyond[1:] if point.failed]:
        text += f", and {listed(failed)} failed"
    measured = [point for point in points if point.estimates]
    if measured[1:] and (moves := _moves(measured[0], measured[-1], rate)):
        text += f". From {at(measured[0])} to {at(measured[-1])}, {listed(moves, _MOST_TOLD)}"
    return Line(others, kept[-1].labels[variable] if kept else None, text)


def _moves(first: Point, last: Point, rate: Measure) -> list[str]:
    """How the other metrics go. What is better when lower, as a latency is, comes first."""
    shared = [one for one in first.estimates if one in last.estimates and one != rate]
    told = []
    for one in sorted(shared, key=lambda one: (one.better != "lower", one.better is None)):
        before, after = (amount(p.estimates[one].value, one.unit) for p in (first, last))
        if not one.is_runtime and before != after:
            told.append(f"{one.title} goes from {before} to {after}")
    return told
