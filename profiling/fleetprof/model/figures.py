"""An app's runtime and metrics in a typical round, on one host and over its hosts."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, TypeGuard

from fleetprof.model.run import AppMetric, AppRecord, Execution
from fleetprof.model.selection import OVER_HOSTS, Selection, elapsed, grouped, over_rounds


class AppFigures(NamedTuple):
    seconds: float | None
    metrics: dict[str, float | None]
    units: dict[str, str]
    # How each metric's hosts became one figure: by its `over_hosts`, or as the "worst" host's own.
    over_hosts: dict[str, str | None]


class RoundValues(NamedTuple):
    """One figure over an app's hosts, in each round that gave it."""

    values: list[float]
    hosts: int
    over_hosts: str | None
    is_asked_for: bool = True  # False where hosts differ, and the metric says no way to join them


def usable(value: float | None) -> TypeGuard[float]:
    """Not NaN, nor the largest or smallest double, which programs print for "no result"."""
    return value is not None and (value == 0 or 1e-100 < abs(value) < 1e100)


def host_figures(app: AppRecord, executions: list[Execution]) -> AppFigures:
    """Of one host's executions, all of one variant."""
    rounds = grouped(executions, lambda one: one.round).values()
    return AppFigures(
        _typical(map(_runtime, rounds)),
        {one.name: _typical(map(partial(_value, one), rounds)) for one in app.metrics},
        {one.name: one.unit for one in app.metrics},
        {one.name: None for one in app.metrics},
    )


def app_figures(selection: Selection) -> dict[str, AppFigures]:
    """Over the hosts, in the rounds that `compare` takes. The selection is of one variant."""
    found = {}
    for name, (runtime, metrics) in round_values(selection).items():
        figures = host_figures(selection.run.apps[name], [])
        for metric, own in metrics.items():
            if own.is_asked_for:
                figures.metrics[metric] = _typical(own.values)
                figures.over_hosts[metric] = own.over_hosts
        found[name] = figures._replace(seconds=_typical(runtime.values))
    return found


def round_values(selection: Selection) -> dict[str, tuple[RoundValues, dict[str, RoundValues]]]:
    """For each app, its runtime and its metrics in those rounds."""
    run, lost = selection.run, selection.lost
    sound = (e for e in selection.counted if e.round not in selection.spoiled)
    by_app = grouped((one for one in sound if one.host not in lost), lambda one: one.app)
    return {name: _over_hosts(app, by_app[name]) for name, app in run.apps.items()}


def _over_hosts(
    app: AppRecord, executions: list[Execution]
) -> tuple[RoundValues, dict[str, RoundValues]]:
    # A pool's tasks go to other hosts in every round, so the pool is one whole.
    rounds = [
        grouped(own, lambda one: one.host if one.task is None else None)
        for own in grouped(executions, lambda one: one.round).values()
    ]
    metrics = {}
    for metric in app.metrics:
        values = [{host: _value(metric, own) for host, own in hosts.items()} for hosts in rounds]
        metrics[metric.name] = _combined(metric, values)
    slowest = (max(filter(None, map(_runtime, hosts.values())), default=None) for hosts in rounds)
    most = max(map(len, rounds), default=0)
    return RoundValues(list(filter(None, slowest)), most, "max" if most > 1 else None), metrics


def _combined(metric: AppMetric, rounds: list[dict[str | None, float | None]]) -> RoundValues:
    known = [{host: v for host, v in values.items() if v is not None} for values in rounds]
    each = {host: [own[host] for own in known if host in own] for host in set().union(*known)}
    # A round that lacks a host would have a smaller sum.
    whole = [list(own.values()) for own in known if own and len(own) == len(each)]
    if metric.over_hosts and each:
        values = list(map(OVER_HOSTS[metric.over_hosts], whole))
        return RoundValues(values, len(each), metric.over_hosts)
    if len(each) > 1 and metric.better:
        worst = min if metric.better == "higher" else max
        return RoundValues(worst(sorted(each.values()), key=over_rounds), len(each), "worst")
    if len(set(map(over_rounds, each.values()))) > 1:
        return RoundValues(list(map(OVER_HOSTS["mean"], whole)), len(each), "mean", False)
    return RoundValues(min(each.values(), default=[]), len(each), None)


def _runtime(executions: list[Execution]) -> float | None:
    return elapsed([one for one in executions if one.seconds is not None])


def _value(metric: AppMetric, executions: list[Execution]) -> float | None:
    """Of one host's ranks or tasks in one round."""
    read = [value for one in executions if usable(value := one.metrics.get(metric.name))]
    return OVER_HOSTS[metric.over_hosts or "mean"](read) if read else None


def _typical(rounds: Iterable[float | None]) -> float | None:
    known = [value for value in rounds if value is not None]
    return over_rounds(known) if known else None
