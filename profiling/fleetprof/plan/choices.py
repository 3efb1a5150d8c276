"""Which collectors a host is to run, on which apps."""

from dataclasses import dataclass
from typing import Any

from fleetprof import collectors
from fleetprof.collectors.base import Collector
from fleetprof.collectors.own import Own
from fleetprof.spec.model import Cluster, CollectorOptions, CollectorUse, PowerCap

_PERF = ("perf-stat", "perf-record")
_PCP_POWER = [
    "perfevent.hwcounters.rapl__RAPL_ENERGY_PKG.value",
    "perfevent.hwcounters.rapl__RAPL_ENERGY_DRAM.value",
]


@dataclass(frozen=True)
class Choice:
    app: str | None
    collector: Collector
    options: CollectorOptions
    required: bool  # asked for by name, and not optional


def choices(cluster: Cluster, host: str) -> list[Choice]:
    on_host: dict[str, Choice] = {}
    on_apps: list[Choice] = []

    def add(app: str | None, uses: list[CollectorUse] | None, defaults: tuple[str, ...]) -> None:
        made = [_default(app, name) for name in defaults] if uses is None else []
        for use in uses or ():
            own = cluster.collectors.get(use.name)
            collector = Own(use.name, own) if own else _known(use.name)
            made.append(Choice(app, collector, use.options, not use.options.optional))
        for choice in made:
            name = choice.collector.name
            if app and not choice.collector.host_wide:
                on_apps.append(choice)
            elif name not in on_host or (choice.required and not on_host[name].required):
                on_host[name] = Choice(None, choice.collector, choice.options, choice.required)

    apps = {name: app for name, app in cluster.apps.items() if host in app.hosts}
    add(None, cluster.collect, ("system",) if cluster.apps else ("system", *_PERF))
    for name, app in apps.items():
        add(name, app.collect, _PERF)
    if system := on_host.get("system"):
        plain = (name for name, app in apps.items() if not app.pool)
        on_apps += [Choice(name, system.collector, system.options, False) for name in plain]
    if cap := cluster.power_cap:
        on_host[cap.source] = _for_capping(cap, on_host.get(cap.source))
    return [*on_host.values(), *on_apps]


def _for_capping(cap: PowerCap, asked: Choice | None) -> Choice:
    """The source of watts, with whatever else the file asks of that collector."""
    source = _known(cap.source)
    options: Any = asked.options if asked else source.options.model_construct(interval=cap.interval)
    needed: dict[str, Any] = {"interval": min(options.interval, cap.interval)}
    if cap.source == "pcp":
        needed["metrics"] = [*options.metrics, *_PCP_POWER]
    return Choice(None, source, options.model_copy(update=needed), True)


def _known(name: str) -> Collector:
    collector = collectors.named(name)
    assert collector  # the file was checked
    return collector


def _default(app: str | None, name: str) -> Choice:
    collector = _known(name)
    return Choice(app, collector, collector.options.model_construct(), required=False)
