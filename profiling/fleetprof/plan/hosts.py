"""One host's plan: which collectors it is to run, and all that its scripts depend on."""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fleetprof import collectors
from fleetprof.collectors import blame
from fleetprof.collectors.base import Collector, Probe, Program, Settings, Unavailable, Use
from fleetprof.collectors.own import Own
from fleetprof.errors import UsageError
from fleetprof.plan.request import Request
from fleetprof.protocol import folder_name
from fleetprof.spec.host import Host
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
    always = [one for one in defaults if not one.is_on_demand]
    add(None, cluster.collect, [c for c in always if c.host_wide] if cluster.apps else defaults)
    for name, app in apps.items():
        add(name, app.collect, [c for c in (always if app.pool else defaults) if not c.host_wide])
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


@dataclass
class HostPlan:
    host: Host
    workdir: str
    facts: dict[str, Any] = field(default_factory=dict)
    collectors: list[tuple[Choice, Settings]] = field(default_factory=list)
    skipped: list[tuple[Choice, str]] = field(default_factory=list)
    programs: dict[str, str] = field(default_factory=dict)  # launchers' paths, by name
    has_bash: bool = True
    is_hydra: bool = False  # its mpirun is MPICH's or Intel's
    libstdbuf: str | None = None  # preloaded, it makes C programs buffer by line
    kernel_id: str = ""  # equal for hosts that are one machine
    clock_shift: float = 0.0
    is_pretended: bool = False

    def folder(self, run: str) -> str:
        return f"{self.workdir.rstrip('/')}/{folder_name(run, self.host.name)}"

    def travelling(self) -> dict[str, Program]:
        """By their collectors' names. One is sent ahead if any app wants it so."""
        found = [(c.collector.name, c.collector.program(given)) for c, given in self.collectors]
        programs = [(name, program) for name, program in found if program]
        return dict(sorted(programs, key=lambda pair: pair[1].is_sent_ahead))

    def check_collectors(
        self,
        request: Request,
        probe: Probe,
        host_faults: tuple[type[Exception], ...] = (),
        absent: Container[str] = (),
    ) -> None:
        """`host_faults` are the probe's own errors, for which no collector is to blame.

        The `absent` apps turned out not to be on this host.
        """
        chosen = choices(request.cluster, self.host.name)
        chosen = [one for one in chosen if not (one.app and one.app in absent)]
        apps = request.cluster.apps.values()
        is_a_look = not apps or (not request.harnessed and all(one.attach for one in apps))
        is_observed = is_a_look or any(
            one.app is None and one.collector.sees_processes for one in chosen
        )
        for choice in chosen:
            collector, app = choice.collector, request.cluster.apps.get(choice.app or "")
            copies = app.recorded_on(self.host) if app else 1
            is_named = (app.collect if app else request.cluster.collect) is not None
            own = request.templates.own_steps(collector.name)
            use = Use(choice.options, app, request.harnessed, copies, is_named, own, is_observed)
            try:
                settings = collector.check(use, probe)
                # Tried here, where a failure costs only this collector and no app has started.
                json.dumps([{**settings}, collector.describe(settings, lambda **_: "")])
                self.collectors.append((choice, settings))
            except Unavailable as error:
                self.skipped.append((choice, str(error)))
            except host_faults:
                raise
            except Exception as error:
                self.skipped.append((choice, "" if self.is_pretended else blame(collector, error)))


def assumed(request: Request, host: Host) -> HostPlan:
    """A host that has not been asked, and is taken to have everything."""
    host_plan = HostPlan(host, host.workdir, is_pretended=True, libstdbuf="LIBSTDBUF")
    host_plan.check_collectors(request, _Pretended(host.tools))
    return host_plan


class _Pretended:
    pmu_events: Sequence[str] = ("msr/tsc",)
    allowed_cpus: Sequence[int] = (0,)
    is_root, thorough = True, False

    def __init__(self, tools: Mapping[str, str]) -> None:
        self.tools = tools
        # Those that every real host has.
        texts = {"hostname": "host", "kernel": "6.1.0", "arch": "x86_64", "python": "3.6.0"}
        self.facts: Mapping[str, Any] = {**texts, "cpus": 1, "memory_bytes": 1 << 30}

    def which(self, *names: str) -> str | None:
        return names[0]

    def run(self, *argv: str, seconds: float = 20) -> tuple[int | None, str]:
        return 0, ""

    def feature(self, name: str) -> None:
        pass

    def version(self, tool: str, text: str) -> None:
        pass
