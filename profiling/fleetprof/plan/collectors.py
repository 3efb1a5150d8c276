"""The scripts and specs by which a host's agent runs one workload's collectors."""

from functools import partial

from fleetprof.collectors.base import Collector
from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.request import Request
from fleetprof.plan.templates import Context, Renderer
from fleetprof.protocol.workloads import Workload
from fleetprof.spec.problems import Mistake

_UNSEEN = "# What this script holds, and whether it runs, depends on the real host.\n"


def add_collectors(
    workload: Workload,
    request: Request,
    renderer: Renderer,
    host: HostPlan,
    context: Context,
    run: str,
) -> dict[str, str]:
    """Returns the variables that they need in the app's environment."""
    app, scripts, folder = workload["about"]["app"], workload["scripts"], host.folder(run)
    environment: dict[str, str] = {}
    is_open_ended = request.harnessed and request.seconds is None and not request.has_natural_end
    if host.is_pretended:
        unseen = (choice.collector for choice, _ in host.skipped if choice.app == app)
        scripts.update({f"{collector.name}.sh": _UNSEEN for collector in unseen})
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
                scripts[f"{collector.name}.sh"] = _script(renderer, collector, given)
                for name in (f"{collector.name}.{step}.sh" for step in spec["steps"]):
                    scripts[name] = renderer.script(f"collectors/{name}", given)
        except Mistake:
            # A plug-in's settings may have been made from the pretended host's empty answers.
            if not (host.is_pretended and collector.package):
                raise
            scripts[f"{collector.name}.sh"] = _UNSEEN
            continue
        spec["required"] = choice.required
        workload["collectors"].append(spec)
        environment.update(collector.environment(settings))
    return environment


def _script(renderer: Renderer, collector: Collector, given: Context, /, **changed: object) -> str:
    name = f"collectors/{collector.name}.sh"
    return renderer.script(name, {**given, **changed}, collector.template)
