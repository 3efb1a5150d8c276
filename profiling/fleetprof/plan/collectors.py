"""The scripts and specs by which a host's agent runs one workload's collectors."""

from dataclasses import dataclass, field
from typing import Any

from fleetprof.collectors.base import Collector
from fleetprof.collectors.own import Own
from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.request import Request
from fleetprof.plan.templates import Context, Renderer
from fleetprof.protocol.workloads import CollectorSpec


@dataclass(frozen=True)
class PlannedCollectors:
    specs: list[CollectorSpec] = field(default_factory=list)
    scripts: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)  # to be added to the app's


def plan_collectors(
    request: Request,
    renderer: Renderer,
    host: HostPlan,
    app: str | None,
    context: Context,
    run: str,
) -> PlannedCollectors:
    planned, folder = PlannedCollectors(), host.folder(run)
    is_open_ended = request.harnessed and request.seconds is None and not request.has_natural_end
    for choice, settings in host.collectors:
        if choice.app == app:
            collector = choice.collector
            given = {**context, **settings, "name": collector.name, "control": True}
            given |= {"scratch": folder, "stub": f"{folder}/stub.sh"}
            spec = _describe(collector, settings, renderer, context, given, planned.scripts)
            spec["required"] = choice.required
            if spec["kind"] == "tool":
                spec["windows_only"] = is_open_ended
            planned.specs.append(spec)
            planned.environment.update(collector.environment(settings))
    return planned


def _describe(
    collector: Collector,
    settings: dict[str, Any],
    renderer: Renderer,
    context: Context,
    given: dict[str, Any],
    scripts: dict[str, str],
) -> CollectorSpec:
    name = collector.name
    template = f"collectors/{name}.sh"
    if isinstance(collector, Own) and (own := collector.declared):
        source = own.template.read_text(errors="surrogateescape") if own.template else own.run
        assert source
        template, given["command"] = "collectors/own.sh", renderer.command(source, context)

    def render(**changed: Any) -> str:
        return renderer.script(template, given | changed, collector.template)

    spec = collector.describe(settings, render)
    if spec["kind"] == "tool":
        scripts[f"{name}.sh"] = render()
        for step in spec["steps"]:
            scripts[f"{name}.{step}.sh"] = renderer.script(f"collectors/{name}.{step}.sh", given)
    return spec
