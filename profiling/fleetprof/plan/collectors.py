"""The scripts and specs by which a host's agent runs one workload's collectors."""

from functools import partial

from fleetprof.plan.hosts import Choice, HostPlan
from fleetprof.plan.request import Request
from fleetprof.plan.templates import Context, Renderer
from fleetprof.protocol import PROGRAMS
from fleetprof.protocol.workloads import Workload
from fleetprof.spec.problems import Mistake

_UNSEEN = "# What this script holds, and whether it runs, depends on the real host.\n"
_ARRIVES_AS = {"config": "metrics"}  # a file that lists them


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
        if not (workload["about"]["profiled"] or collector.suits_every_task(settings)):
            continue
        given = {**context, **settings, "name": collector.name}
        given |= {"scratch": folder, "stub": f"{folder}/stub.sh"}
        if collector.program(settings):
            given["path"] = f"{folder}/{PROGRAMS}/{collector.name}"
        asked = _asked(choice)
        if command := collector.users_command():
            given["command"], asked["command"] = renderer.command(command, context), "its command"
        # A package's own text yields to a file of the user's, as our templates do.
        is_replaced = collector.package and request.templates.own(
            f"collectors/{collector.name}.sh.j2"
        )
        source = None if is_replaced else collector.template
        script = partial(_script, renderer, f"collectors/{collector.name}.sh", source, asked, given)
        try:
            spec = collector.describe(settings, script)
            if spec["kind"] == "tool":
                spec["windows_only"] = is_open_ended
                scripts[f"{collector.name}.sh"] = script()
                for name in (f"{collector.name}.{step}.sh" for step in spec["steps"]):
                    scripts[name] = renderer.script(f"collectors/{name}", given, asked=asked)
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


def _asked(choice: Choice) -> dict[str, str]:
    """The options that the file gives, by the variables in which a template gets them."""
    given = sorted(choice.options.model_fields_set)
    return {_ARRIVES_AS.get(key, key): f"{choice.collector.name}'s {key}" for key in given}


def _script(
    renderer: Renderer,
    name: str,
    source: str | None,
    asked: dict[str, str],
    given: Context,
    /,
    **changed: object,
) -> str:
    return renderer.script(name, {**given, **changed}, source, asked)
