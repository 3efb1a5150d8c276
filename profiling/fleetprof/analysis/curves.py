"""A sweep's figures as points with intervals, along its numeric variables."""

import math
from typing import Literal, NamedTuple

from fleetprof.analysis.numerals import numbers_of
from fleetprof.analysis.stats import mean_interval
from fleetprof.model.figures import RoundValues, round_values
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection, grouped, over_rounds
from fleetprof.model.window_names import variant_labels

FEWEST_FOR_INTERVAL = 3  # rounds, as for a verdict


class Measure(NamedTuple):
    """An app's metric, or its runtime."""

    app: str
    name: str
    unit: str
    better: Literal["higher", "lower"] | None
    is_runtime: bool = False

    @property
    def title(self) -> str:
        return f"{self.name} of {self.app}"


class Estimate(NamedTuple):
    value: float  # in a typical round
    interval: tuple[float, float] | None  # 95%, over rounds
    rounds: int
    hosts: int
    over_hosts: str | None


class Point(NamedTuple):
    variant: str
    labels: dict[str, str]
    failed: int  # rounds
    estimates: dict[Measure, Estimate]  # only of what was measured


class Curves(NamedTuple):
    variables: dict[str, dict[str, float]]  # the numeric ones, each with its values in order
    points: list[Point]

    @property
    def measures(self) -> list[Measure]:
        return list(dict.fromkeys(one for point in self.points for one in point.estimates))

    def lines(self, variable: str) -> dict[str, list[Point]]:
        """By the values of the other variables; each line in the order of this one."""
        numbers = self.variables[variable]
        on_axis = (point for point in self.points if point.labels.get(variable) in numbers)
        lines = grouped(on_axis, lambda point: others(point.labels, variable))
        return {
            name: sorted(points, key=lambda point: numbers[point.labels[variable]])
            for name, points in lines.items()
        }


def others(labels: dict[str, str], variable: str) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items() if key != variable)


def curves_of(run: StoredRun) -> Curves | None:
    """None unless the run is a sweep with a numeric variable."""
    labels = variant_labels(run)
    by_name = grouped((pair for own in labels.values() for pair in own.items()), lambda p: p[0])
    numbers = {name: numbers_of([value for _, value in own]) for name, own in by_name.items()}
    if not (variables := {name: own for name, own in numbers.items() if own}):
        return None
    selection = Selection(run)
    parts, failed = selection.by_variant(), selection.failed_rounds
    points = [
        Point(name, own, len(failed[name]), _estimates(parts[name]) if name in parts else {})
        for name, own in labels.items()
    ]
    return Curves(variables, points)


def _estimates(part: Selection) -> dict[Measure, Estimate]:
    found = {}
    # What we stopped, such as a service, ran for as long as we let it.
    stopped = {one.app for one in part.counted if one.was_cut}
    for name, (runtime, metrics) in round_values(part).items():
        app = part.run.apps[name]
        for metric in app.metrics:
            found[Measure(name, metric.name, metric.unit, metric.better)] = metrics[metric.name]
        if app.kind in ("command", "mpi", "pool") and name not in stopped:
            found[Measure(name, "runtime", "s", "lower", is_runtime=True)] = runtime
    return {measure: _estimate(own) for measure, own in found.items() if own.values}


def _estimate(own: RoundValues) -> Estimate:
    values, interval = own.values, None
    if len(values) >= FEWEST_FOR_INTERVAL:
        if min(values) > 0:
            low, high = mean_interval(list(map(math.log, values)))
            interval = math.exp(max(low, -700)), math.exp(min(high, 700))
        else:
            low, high = mean_interval(values)
            interval = max(low, 0.0) if min(values) == 0 else low, high
    return Estimate(over_rounds(values), interval, len(values), own.hosts, own.over_hosts)
