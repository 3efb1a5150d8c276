"""Which collectors a host is to run, on which apps."""

from typing import Any, NamedTuple

from fleetprof import collectors
from fleetprof.collectors.base import Collector
from fleetprof.collectors.own import Own
from fleetprof.errors import UsageError
from fleetprof.spec.model import Cluster, CollectorOptions, CollectorUse


class Choice(NamedTuple):
    app: str | None
    collector: Collector
    options: CollectorOptions
    required: bool  # asked for by name, and not optional


def choices(cluster: Cluster, host: str) -> list[Choice]:
    on_host: dict[str, Choice] = {}
    on_apps: list[Choice] = []
    defaults = [one for one in collectors.BUILT_IN.values() if one.is_default]

    def add(app: str | None, uses: list[CollectorUse] | None, usual: list[Collector]) -> None:
        made = [_default(app, one) for one in usual if uses is None]
        for use in uses or ():
            own = cluster.collectors.get(use.name)
            collector = Own(use.name, own) if own else collectors.installed()[use.name]
            made.append(Choice(app, collector, use.options, not use.options.optional))
        for choice in made:
            name = choice.collector.name
            if app and not choice.collector.host_wide:
                on_apps.append(choice)
            elif name not in on_host or (choice.required and not on_host[name].required):
                on_host[name] = choice._replace(app=None)

    apps = {name: app for name, app in cluster.apps.items() if host in app.hosts}
    add(None, cluster.collect, [one for one in defaults if one.host_wide or not cluster.apps])
    for name, app in apps.items():
        add(name, app.collect, [one for one in defaults if not one.host_wide])
    for one in (choice for choice in on_host.values() if choice.collector.follows_apps):
        on_apps += [one._replace(app=name, required=False) for name in apps if not apps[name].pool]
    if cap := cluster.power_cap:
        source = watts_source(cluster, cap.source)
        asked = on_host.get(source.name)
        options: Any = (asked or _default(None, source)).options
        interval = min(options.interval, cap.interval) if asked else cap.interval
        options = options.model_copy(update={"interval": interval, **source.for_watts(options)})
        on_host[source.name] = Choice(None, source, options, required=True)
    return [*on_host.values(), *on_apps]


def watts_source(cluster: Cluster, name: str | None) -> Collector:
    sources = {key: one for key, one in collectors.installed().items() if one.gives_watts}
    if name and name not in sources:
        where = cluster.where(("power_cap", "source"))
        raise UsageError(f"{where}: {name} gives no watts. Write {' or '.join(sources)}.")
    return sources[name or next(iter(sources))]


def _default(app: str | None, collector: Collector) -> Choice:
    return Choice(app, collector, collector.options.model_construct(), required=False)
