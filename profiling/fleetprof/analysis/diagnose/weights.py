"""Hosts whose profiles have weights but no seconds, as imported folded stacks do."""

import math
from collections.abc import Iterator
from statistics import median

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.frames import is_nameless
from fleetprof.analysis.cpu_time import cpu_time, own_weights
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.sight import WHOLE, Sight, common_sight
from fleetprof.analysis.wording import amount, factor
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection, grouped
from fleetprof.text import fold_hosts

Weights = dict[str, float]


def hosts_by_weight(run: StoredRun) -> Iterator[Finding]:
    for (app, variant), executions in Selection(run).by_app_and_variant().items():
        by_host = grouped(executions, lambda one: one.host)
        sight = common_sight(executions, in_seconds=False)
        hosts = {host: found for host, own in by_host.items() if (found := own_weights(own, sight))}
        if len(hosts) < 2 or cpu_time(executions).parts:
            continue
        slow = [one for host in hosts if (one := _slow(app, variant, host, hosts, sight))]
        yield from slow or [
            Finding(
                kind="data",
                severity="warning",
                text=f"The profiles of {fold_hosts(hosts)} have no seconds, so it cannot be "
                "judged whether a host is slow",
                next_step="Use the event cpu-clock, and import what `perf script` prints.",
                hosts=tuple(hosts),
                app=app,
                variant=variant,
            )
        ]


def _one_sample(weights: Weights) -> float:
    """The most that it can be worth. Large weights are sums of periods, which vary."""
    least = min(weights.values())
    if least < limits.LEAST_PERIOD and all(weight.is_integer() for weight in weights.values()):
        return math.gcd(*map(int, weights.values()))
    return least


def _slow(
    app: str, variant: str | None, host: str, hosts: dict[str, Weights], sight: Sight
) -> Finding | None:
    """Only where one function grew and the rest did not: a longer recording has more of all."""
    own, peers = hosts[host], {name: one for name, one in hosts.items() if name != host}
    whole, total = median(sum(one.values()) for one in peers.values()), sum(own.values())
    large = [
        function
        for function, weight in own.items()
        if weight >= limits.LEAST_EXTRA_WEIGHT * whole and not is_nameless(function)
    ]
    usuals = {name: median(one.get(name, 0.0) for one in peers.values()) for name in large}
    if not large:
        return None
    function = max(large, key=lambda name: own[name] - usuals[name])
    value, usual = own[function], usuals[function]
    rest, usual_rest = total - value, whole - usual
    sample = _one_sample(own)
    if (
        value < limits.HEAVIER * usual
        or value - usual
        < max(
            limits.LEAST_EXTRA_WEIGHT * whole,
            limits.WEIGHT_SPREADS * math.sqrt(sample * (value + usual)),
        )
        or not 0 < usual_rest / limits.SAME_SCALE <= rest <= usual_rest * limits.SAME_SCALE
    ):
        return None
    against = (
        f"a median of {amount(usual)}" if len(peers) > 1 else f"{amount(usual)} on {min(peers)}"
    )
    return Finding(
        kind="slow-host",
        severity="critical",
        text=f"{host} is slow: {function} has a weight of {amount(value)} against {against}"
        + (f" ({factor(value / usual)})" if usual else "")
        + (f", with {variant}" if variant else ""),
        evidence=(
            f"The weights have no unit, but the rest of its profile is like the others': "
            f"{amount(rest)} against {amount(usual_rest)}.",
            *([] if sight == WHOLE else [sight.sentence()]),
        ),
        next_step=f"Look at {function} in the flame graph of {host} against its peers.",
        host=host,
        app=app,
        function=function,
        ratio=value / usual if usual else None,
        variant=variant,
        peers=tuple(peers),
        value=value,
        peers_value=usual,
        unit="",
        cause="cpu",
        weight=(value - usual) / total,
    )
