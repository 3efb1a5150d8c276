"""The scripts and specs by which a host's agent runs one workload's collectors."""

from dataclasses import dataclass, field
from functools import partial

from fleetprof.collectors.base import Collector
from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.request import Request
from fleetprof.plan.templates import Context, Renderer, TemplateError
from fleetprof.protocol.workloads import CollectorSpec

_UNSEEN = "# What this script holds, and whether it runs, depends on the real host.\n"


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
    if host.is_pretended:
        unseen = (choice.collector for choice, _ in host.skipped if choice.app == app)
        planned.scripts.update({f"{collector.name}.sh": _UNSEEN for collector in unseen})
    for choice, settings in (pair for pair in host.collectors if pair[0].app == app):
        collector = choice.collector
        given = {**context, **settings, "name": collector.name}
        given |= {"scratch": folder, "stub": f"{folder}/stub.sh"}
        if command := collector.users_command():
            given["command"] = renderer.command(command, context)
        try:
            spec = collector.describe(settings, partial(_script, renderer, collector, given))
            if spec["kind"] == "tool":
                spec["windows_only"] = is_open_ended
                planned.scripts[f"{collector.name}.sh"] = _script(renderer, collector, given)
                for name in (f"{collector.name}.{step}.sh" for step in spec["steps"]):
                    planned.scripts[name] = renderer.script(f"collectors/{name}", given)
        except TemplateError:
            # A plug-in's settings may have been made from the pretended host's empty answers.
            if not (host.is_pretended and collector.package):
                raise
            planned.scripts[f"{collector.name}.sh"] = _UNSEEN
            continue
        spec["required"] = choice.required
        planned.specs.append(spec)
        planned.environment.update(collector.environment(settings))
    return planned


def _script(renderer: Renderer, collector: Collector, given: Context, /, **changed: object) -> str:
    name = f"collectors/{collector.name}.sh"
    return renderer.script(name, {**given, **changed}, collector.template)
