"""Failing the executions whose metrics are outside their `min` and `max`."""

from collections.abc import Iterable, Sequence

from fleetprof.model.run import AppMetric, Execution
from fleetprof.model.selection import OVER_HOSTS, grouped
from fleetprof.store.metric_rules import Rule


def enforce(executions: Sequence[Execution], rules: Iterable[Rule]) -> None:
    """For one app's executions in one round."""
    well = [one for one in executions if one.status == "ok"]
    # A task that was tried again is its last attempt.
    mended = {one.task for one in well} - {None}
    is_whole = all(one.status == "ok" or one.task in mended for one in executions)
    for metric, _, doubt in rules:
        if metric.min is None and metric.max is None and not doubt:
            continue
        own = [one for one in well if metric.name in one.metrics]
        values = [(one, value) for one in own if (value := one.metrics[metric.name]) is not None]
        given = {one.job for one, _ in values}  # of a job's ranks, often only one prints
        lacking = [one for one in own if one.job not in given]
        _fail(lacking, f"{metric.name} has a bound, but no value")
        if doubt:
            _fail([one for one, _ in values], f"{metric.name} cannot be checked: {doubt}")
        elif metric.over_hosts and values:
            _enforce_combined(metric, values, is_whole and not lacking)
        else:
            for one, value in values:
                _fail([one], _breach(metric, value))


def _enforce_combined(
    metric: AppMetric, values: list[tuple[Execution, float]], is_whole: bool
) -> None:
    combine = OVER_HOSTS[metric.over_hosts or ""]
    by_host = grouped(values, lambda pair: pair[0].host).values()
    value = combine([combine([value for _, value in pairs]) for pairs in by_host])
    is_high = is_above(metric, value)
    # Where a host gave nothing, the round has failed already, and a low sum is no news.
    if is_whole or is_high:
        is_theirs = metric.over_hosts == ("max" if is_high else "min")
        culprits = [one for one, own in values if _breach(metric, own)] if is_theirs else []
        if metric.over_hosts == "sum" and is_high:
            culprits = [one for one, own in values if own > 0]
        how = f" (the {metric.over_hosts} over hosts)" if len(values) > 1 else ""
        _fail(culprits or [one for one, _ in values], _breach(metric, value, how))


def is_above(metric: AppMetric, value: float) -> bool:
    return metric.max is not None and _rounded(value) > metric.max


def _rounded(value: float) -> float:
    return float(f"{value:.12g}")  # 0.1 + 0.2 is within a max of 0.3


def _breach(metric: AppMetric, value: float, how: str = "") -> str | None:
    def shown(number: float) -> str:
        return f"{number:.12g} {metric.unit}".strip()

    value = _rounded(value)
    if metric.max is not None and value > metric.max:
        return f"{metric.name} is {shown(value)}{how}, above its max of {shown(metric.max)}"
    if metric.min is not None and value < metric.min:
        return f"{metric.name} is {shown(value)}{how}, below its min of {shown(metric.min)}"
    return None


def _fail(executions: Iterable[Execution], reason: str | None) -> None:
    for one in executions if reason else ():
        one.reason = f"{one.reason}; {reason}" if one.cause == "out-of-bounds" else reason
        one.status, one.cause = "failed", "out-of-bounds"
