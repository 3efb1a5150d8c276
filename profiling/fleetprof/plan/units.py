"""From the cluster file to what a host's agent runs: units, with their scripts and collectors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.plan.collectors import plan_collectors
from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.quoting import Verbatim
from fleetprof.plan.request import Request, Round, is_background
from fleetprof.plan.templates import Context, Renderer, TemplateError
from fleetprof.protocol.layout import HOST_UNIT
from fleetprof.spec.fields import ULIMITS
from fleetprof.spec.model import App
from fleetprof.spec.problems import Problems

Spec = dict[str, Any]
GATE = Verbatim(
    '[ -z "${FLEETPROF_OWNER-}" ] || '
    "{ echo $$ >&9 && read -r _ <&9 && echo >&9 && exec 9>&-; } || exit 125"
)
_LAUNCHER_GRACE = 5.0
_ULIMIT_FLAGS = dict(zip(ULIMITS, "vctdflqenumris", strict=True))


@dataclass(frozen=True)
class Placement:
    """One execution of an app: where, in which round, and as which task or rank."""

    app: str
    host_plan: HostPlan
    round: Round
    task: int | None = None
    attempt: int = 1
    rank: int | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    profiled: bool = True

    def moved(self, **changes: Any) -> "Placement":
        return replace(self, **changes)

    @property
    def sandbox(self) -> str:
        """A task's folder. Each attempt starts in a new one."""
        if self.task is None:
            return ""
        return f"task-{self.task}" + (f".{self.attempt}" if self.attempt > 1 else "")

    @property
    def id(self) -> str:
        """Also its folder, below the host's."""
        parts = [self.app, self.round.id, self.sandbox]
        if self.rank is not None:
            parts.append(f"rank-{self.rank}")
        return "/".join(filter(None, parts))


class Planner:
    def __init__(self, request: Request, run: str) -> None:
        self.request, self.cluster, self.run = request, request.cluster, run
        self.renderer = Renderer(request.cluster.folder)

    def context(
        self, host_plan: HostPlan, variables: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        host = host_plan.host
        known = host.vars | (variables or {})
        return known | {
            "vars": known,
            "host": SimpleNamespace(name=host.name, address=host.route.address, index=host.index),
            "groups": self.cluster.groups,
            "run": SimpleNamespace(id=self.run),
        }

    @contextmanager
    def blaming(self, *path: str) -> Iterator[None]:
        try:
            yield
        except TemplateError as error:
            raise UsageError(f"{self.cluster.where(path)}: {error}") from None

    def host_unit(self, host_plan: HostPlan) -> Spec:
        spec: Spec = {"id": HOST_UNIT, "about": {}, "scripts": {}}
        # With no app, the host ends the run by itself if the controller is gone.
        spec["duration"] = None if self.cluster.apps else self.request.seconds
        spec["idle"] = bool(self.cluster.apps)
        spec["background"] = not spec["duration"]
        self._add_collectors(spec, None, host_plan, self.context(host_plan))
        return spec

    def unit(self, place: Placement, launcher: Verbatim | None = None) -> Spec:
        """`launcher` takes the place of the command, which ranks run. If empty, nothing runs."""
        app = self.cluster.apps[place.app]
        context = self.context(place.host_plan, place.round.variables | place.variables)
        about = {"app": place.app, "round": place.round.id, "rank": place.rank, "task": place.task}
        spec: Spec = {
            "id": place.id,
            "about": {key: value for key, value in about.items() if value is not None},
            "scripts": {},
            "background": is_background(app),
            "deferred": is_background(app) and app.attach is None and place.rank is None,
            "auto": place.task is not None or place.rank is not None,
        }
        if place.task is not None:
            spec["about"]["attempt"] = place.attempt
        elif self.request.seconds and not spec["background"]:
            # The hosts end it by themselves if the controller is gone; ranks before their launcher.
            spec["lifetime"] = self.request.seconds + (_LAUNCHER_GRACE if launcher else 0)
        if launcher is not None:
            spec["about"]["role"] = "launcher" if launcher else "helper"
        added = {}
        chosen = app.mpi.profile_ranks if app.mpi else None
        profiled = place.profiled and (not chosen or place.rank in chosen)
        if not place.profiled:
            spec["about"]["profiled"] = False
        if place.round.profiled and launcher is None and profiled:
            added = self._add_collectors(spec, place.app, place.host_plan, context)
        if app.attach:
            with self.blaming("apps", place.app, "attach"):
                spec["attach"] = self.attach(app, context)
            return spec
        problems = Problems()
        with problems.gathering():
            self._add_launch(spec, place, context, launcher)
        with problems.gathering():
            self._add_environment(spec, place, context, added)
        if place.rank is None:
            with problems.gathering():
                self._add_surroundings(spec, place, context)
        problems.raise_any()
        return spec

    def attach(self, app: App, context: Context) -> dict[str, str]:
        assert app.attach
        wanted = app.attach.model_dump(exclude_none=True)
        found = {key: self.renderer.text(value, context) for key, value in wanted.items()}
        if not found.get("pid", "1").isdigit():
            raise TemplateError(f'"{found["pid"]}" is not a process id. Give a number.')
        return found

    def _add_launch(
        self, spec: Spec, place: Placement, context: Context, launcher: Verbatim | None
    ) -> None:
        app = self.cluster.apps[place.app]
        assert app.run
        spec["cwd"] = "/".join(filter(None, [place.app, place.sandbox]))
        spec["sudo"] = app.sudo
        spec["gated"] = not spec["auto"] or bool(spec.get("collectors"))
        if launcher == "":
            spec["background"] = place.task is None
            return
        with self.blaming("apps", place.app, "run"):
            command = launcher or self.renderer.command(app.run, context)
        spec["about"]["command"] = command.removeprefix("exec ").strip()[:2000]
        with self.blaming("apps", place.app):
            options = self._launch_options(App(run="-") if launcher else app, context)
            gate = GATE if spec["gated"] else Verbatim("")
            given = {**context, **options, "gate": gate, "command": command}
            spec["scripts"]["launch.sh"] = script = self.renderer.script("launch/app.sh", given)
            if gate not in script:
                raise TemplateError(
                    "templates/launch/app.sh.j2 lacks {{ gate }}. Put it before the command."
                )
        if app.timestamps:
            spec["clock_shift"] = place.host_plan.clock_shift

    def _launch_options(self, app: App, context: Context) -> dict[str, Any]:
        def text(template: str | None) -> str | None:
            return template and self.renderer.text(template, context)

        return {
            "ulimits": [
                (f"-{_ULIMIT_FLAGS[name]}", text(limit)) for name, limit in app.ulimit.items()
            ],
            "numa": app.numa and {"cpu": text(app.numa.cpu), "memory": text(app.numa.memory)},
            "cpus": text(app.cpus),
            "nice": app.nice,
            "sched": app.sched,
            "strace": None if app.strace is None else list(map(text, app.strace)),
            "timestamps": app.timestamps,
        }

    def _add_environment(
        self, spec: Spec, place: Placement, context: Context, added: dict[str, str]
    ) -> None:
        app = self.cluster.apps[place.app]
        ours = {
            "RUN_ID": self.run,
            "APP": place.app,
            "HOST": place.host_plan.host.name,
            "STAGING": place.host_plan.folder(self.run) + "/staging",
            "TASK_ID": place.task,
            "RANK": place.rank,
        }
        env = {f"FLEETPROF_{name}": str(value) for name, value in ours.items() if value is not None}
        if app.timestamps:
            env["PYTHONUNBUFFERED"] = "1"
        for name, template in app.env.items():
            with self.blaming("apps", place.app, "env", name):
                env[name] = self.renderer.text(template, context)
        for name, value in added.items():
            env[name] = f"{value} {env[name]}" if name in env else value
        spec["env"] = env

    def _add_surroundings(self, spec: Spec, place: Placement, context: Context) -> None:
        app, renderer = self.cluster.apps[place.app], self.renderer
        has_launch = "launch.sh" in spec["scripts"]
        ready = app.ready if has_launch else None
        steps = {"setup": app.setup, "teardown": app.teardown, "ready": ready and ready.command}
        for name, command in steps.items():
            if command:
                with self.blaming("apps", place.app, name):
                    given = {**context, "command": renderer.command(command, context)}
                    spec["scripts"][f"{name}.sh"] = renderer.script("launch/step.sh", given)
        if ready:
            with self.blaming("apps", place.app, "ready"):
                spec["ready"] = {"timeout": ready.timeout} | _proof(
                    *(text and renderer.text(text, context) for text in (ready.port, ready.log))
                )
        if app.render:
            with self.blaming("apps", place.app, "render"):
                spec["rendered"] = {
                    renderer.text(name, context): renderer.file(path, context)
                    for name, path in app.render.items()
                }
        if app.fetch:
            with self.blaming("apps", place.app, "fetch"):
                spec["fetch"] = [renderer.text(pattern, context) for pattern in app.fetch]
        if place.task is not None:
            spec["links"] = [path.name for path in app.files if path.name not in app.render]
            spec["sweep"] = True
        spec["timeout"] = app.timeout

    def _add_collectors(
        self, spec: Spec, app: str | None, host_plan: HostPlan, context: Context
    ) -> dict[str, str]:
        """Returns the variables that they need in the app's environment."""
        with self.blaming(*(("apps", app) if app else ()), "collect"):
            planned = plan_collectors(
                self.request, self.renderer, host_plan, app, context, self.run
            )
        spec["scripts"] |= planned.scripts
        spec["collectors"] = planned.specs
        return planned.environment


def _proof(port: str | None, log: str | None) -> Spec:
    if port is not None:
        if not port.isdigit() or not 0 < int(port) < 65536:
            raise TemplateError(f'"{port}" is not a port. Give a number from 1 to 65535.')
        return {"port": int(port)}
    try:
        return {} if log is None else {"log": re.compile(log).pattern}
    except re.error as error:
        raise TemplateError(f"bad regular expression: {error}. Escape the value.") from None
