"""An app's runtime and metrics in a typical round, on one host and over its hosts."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from fleetprof.analysis.stats import usable
from fleetprof.model.run import AppMetric, AppRecord, Execution
from fleetprof.model.selection import OVER_HOSTS, Selection, elapsed, grouped, over_rounds


class AppFigures(NamedTuple):
    seconds: float | None
    metrics: dict[str, float | None]
    units: dict[str, str]
    # How each metric's hosts became one figure: by its `over_hosts`, or as the "worst" host's own.
    over_hosts: dict[str, str | None]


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
    run, lost = selection.run, selection.lost
    sound = (e for e in selection.counted if e.round not in selection.spoiled)
    by_app = grouped((one for one in sound if one.host not in lost), lambda one: one.app)
    return {name: _over_hosts(app, by_app[name]) for name, app in run.apps.items()}


def _over_hosts(app: AppRecord, executions: list[Execution]) -> AppFigures:
    # A pool's tasks go to other hosts in every round, so the pool is one whole.
    rounds = [
        grouped(own, lambda one: one.host if one.task is None else None)
        for own in grouped(executions, lambda one: one.round).values()
    ]
    figures = host_figures(app, [])
    for metric in app.metrics:
        values = [{host: _value(metric, own) for host, own in hosts.items()} for hosts in rounds]
        figures.metrics[metric.name], figures.over_hosts[metric.name] = _combined(metric, values)
    slowest = (max(filter(None, map(_runtime, hosts.values())), default=None) for hosts in rounds)
    return figures._replace(seconds=_typical(slowest))


def _combined(
    metric: AppMetric, rounds: list[dict[str | None, float | None]]
) -> tuple[float | None, str | None]:
    hosts = {host for values in rounds for host, value in values.items() if value is not None}
    if metric.over_hosts and hosts:
        # A round that lacks a host would have a smaller sum.
        known = ([v for v in values.values() if v is not None] for values in rounds)
        whole = (some for some in known if len(some) == len(hosts))
        return _typical(map(OVER_HOSTS[metric.over_hosts], whole)), metric.over_hosts
    each = [_typical(values.get(host) for values in rounds) or 0.0 for host in hosts]
    if len(each) > 1 and metric.better:
        return (min if metric.better == "higher" else max)(each), "worst"
    return each[0] if len(set(each)) == 1 else None, None


def _runtime(executions: list[Execution]) -> float | None:
    return elapsed([one for one in executions if one.seconds is not None])


def _value(metric: AppMetric, executions: list[Execution]) -> float | None:
    """Of one host's ranks or tasks in one round."""
    read = [value for one in executions if usable(value := one.metrics.get(metric.name))]
    return OVER_HOSTS[metric.over_hosts or "mean"](read) if read else None


def _typical(rounds: Iterable[float | None]) -> float | None:
    known = [value for value in rounds if value is not None]
    return over_rounds(known) if known else None
