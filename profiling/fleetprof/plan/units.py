"""What a host's agent is to run: workloads, with their scripts and collectors."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

from fleetprof.errors import UsageError
from fleetprof.plan.collectors import add_collectors
from fleetprof.plan.failures import Role
from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.quoting import Verbatim
from fleetprof.plan.request import Request
from fleetprof.plan.rounds import Round
from fleetprof.plan.templates import Context, Rendered, Renderer
from fleetprof.protocol import HOST_UNIT
from fleetprof.protocol.check import checked
from fleetprof.protocol.workloads import (
    About,
    AttachedSpec,
    HostSpec,
    LaunchedSpec,
    Readiness,
    Target,
    Workload,
)
from fleetprof.spec.fields import (
    ULIMITS,
    Command,
    checked_inside,
    checked_nice,
    checked_pattern,
    checked_port,
    checked_sched,
)
from fleetprof.spec.model import App, Form
from fleetprof.spec.problems import Mistake, Problems

GATE = Verbatim(
    '[ -z "${FLEETPROF_OWNER-}" ] || '
    "{ echo $$ >&9 && read -r _ <&9 && echo >&9 && exec 9>&-; } || exit 125"
)
_LONGEST_ITEM = 1000
_LAUNCHER_GRACE = 5.0
ULIMIT_FLAGS = dict(zip(ULIMITS, "vctdflqenumris", strict=True))
# The launch script's variables, and the keys that set them.
_LAUNCH_KEYS = {
    "ulimits": "ulimit",
    **{key: key for key in ("numa", "cpus", "nice", "sched", "strace")},
}
_IN_BLOCKS = ("core", "fsize")  # of 1024 bytes in bash, and of 512 in sh


class Placement(NamedTuple):
    """One execution of an app: where, in which round, and as which task or rank."""

    app: str
    host: HostPlan
    round: Round
    task: int | None = None
    attempt: int = 1
    rank: int | None = None
    profiled: bool = True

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
    def __init__(
        self, request: Request, run: str = "RUN-ID", renderer: Renderer | None = None
    ) -> None:
        self.request, self.cluster, self.run = request, request.cluster, run
        self.renderer = renderer or Renderer(request.templates)

    def context(
        self, host_plan: HostPlan, variables: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        host = host_plan.host
        known = host.variables(variables or {})
        return known | {
            "vars": known,
            "host": SimpleNamespace(name=host.name, address=host.route.address, index=host.index),
            "groups": self.cluster.groups,
            "run": SimpleNamespace(id=self.run),
        }

    def context_of(self, place: Placement, at: HostPlan | None = None) -> dict[str, Any]:
        pool, variables = self.cluster.apps[place.app].pool, place.round.variables
        if pool and place.task is not None:
            variables = variables | {"item": pool.items[place.task] if pool.items else place.task}
        app = SimpleNamespace(name=place.app, hosts=list(self.form(place.app, place.round).hosts))
        return {"app": app} | self.context(at or place.host, variables)

    def form(self, app: str, round: Round) -> Form:
        return self.cluster.form(app, round.variables)

    @contextmanager
    def blaming(self, *path: str) -> Iterator[None]:
        try:
            yield
        except Mistake as error:
            raise UsageError(f"{self.cluster.where(path)}: {error}") from None

    def whole_host(self, host: HostPlan) -> HostSpec:
        # With no app, the host ends the run by itself if the controller is gone.
        duration = None if self.cluster.apps else self.request.seconds
        base = bare(HOST_UNIT, None, scripts={}, background=not duration)
        self._add_collectors(base, host, self.context(host))
        return {**base, "kind": "host", "duration": duration, "idle": bool(self.cluster.apps)}

    def workload(self, place: Placement) -> AttachedSpec | LaunchedSpec:
        app = self.cluster.apps[place.app]
        if not app.attach:
            # With a launcher, ranks do the work, and this only sets up and tears down.
            return self.launched(place, Verbatim("") if app.launcher else None)
        context = self.context_of(place)
        base = self._base(place, context, is_app=True)[0]
        with self.blaming("apps", place.app, "attach"):
            target, may_end = self.target(app, context), self.cluster.until == "first-exit"
        # With nothing else to wait for, a daemon that stays away ends the round.
        patience = None if self.request.harnessed or self.request.has_natural_end else 10.0
        return {
            **base,
            "kind": "attached",
            "attach": target,
            "may_end": may_end,
            "patience": patience,
        }

    def launched(self, place: Placement, launcher: Verbatim | None = None) -> LaunchedSpec:
        """`launcher` takes the place of the command, which ranks run. If empty, nothing runs."""
        app = self.cluster.apps[place.app]
        context = self.context_of(place)
        base, added = self._base(place, context, is_app=launcher is None)
        folder = self.form(place.app, place.round).folder
        spec = launching(base, "/".join(filter(None, [folder, place.sandbox])))
        spec["sudo"], spec["gated"] = app.sudo, not spec["auto"] or bool(spec["collectors"])
        spec["deferred"] = spec["background"] and place.rank is None
        if place.task is None and self.request.seconds and not spec["background"]:
            # The hosts end it by themselves if the controller is gone; ranks before their launcher.
            spec["lifetime"] = self.request.seconds + (_LAUNCHER_GRACE if launcher else 0)
        if launcher is not None:
            spec["about"]["role"] = "launcher" if launcher else "helper"
        problems = Problems()
        if launcher == "":
            spec["background"] = place.task is None
        else:
            with problems.gathering():
                self._add_launch(spec, place, context, launcher)
        with problems.gathering():
            self._add_environment(spec, place, context, added)
        if place.rank is None:
            with problems.gathering():
                self._add_surroundings(spec, place, context)
        problems.raise_any()
        return spec

    def target(self, app: App, context: Context) -> Target:
        assert app.attach
        ((by, template),) = app.attach.model_dump(exclude_none=True).items()
        text = self.renderer.text(template, context)
        if by == "pid" and not text.isdecimal():
            raise Mistake(f'"{text}" is not a process id. Give a number.')
        return checked(Target, {"by": by, "text": text})

    def _base(
        self, place: Placement, context: Context, is_app: bool
    ) -> tuple[Workload, dict[str, str]]:
        """Also the variables that its collectors need in the app's environment."""
        app = self.cluster.apps[place.app]
        base = bare(place.id, place.app, scripts={}, background=app.is_background)
        base["auto"] = place.task is not None or place.rank is not None
        base["about"].update({"round": place.round.id, "rank": place.rank, "task": place.task})
        base["about"].update({"attempt": place.attempt, "profiled": place.profiled})
        if app.pool and app.pool.items and place.task is not None:
            text = item = app.pool.items[place.task]
            if not isinstance(item, str):
                text = json.dumps(item, ensure_ascii=False, default=str)
            # A long one is not cut, since half of a secret would escape its mask.
            if len(text) <= _LONGEST_ITEM:
                base["about"]["item"] = text
        chosen = app.mpi.profile_ranks if app.mpi else None
        if is_app and place.round.profiled and (not chosen or place.rank in chosen):
            return base, self._add_collectors(base, place.host, context)
        return base, {}

    def _add_collectors(self, base: Workload, host: HostPlan, context: Context) -> dict[str, str]:
        app = base["about"]["app"]
        with self.blaming(*(("apps", app) if app else ()), "collect"):
            return add_collectors(base, self.request, self.renderer, host, context, self.run)

    def _add_launch(
        self, spec: LaunchedSpec, place: Placement, context: Context, launcher: Verbatim | None
    ) -> None:
        app, host = self.cluster.apps[place.app], place.host
        assert app.run
        with self.blaming("apps", place.app, "run"):
            command = launcher or self.renderer.command(app.run, context, "launch", host.has_bash)
        shown = command.shown if isinstance(command, Rendered) else command
        spec["about"]["command"] = shown.removeprefix("exec ").strip()[:2000]
        with self.blaming("apps", place.app):
            options = self._launch_options(App(run="-") if launcher else app, context, host)
            is_by_line = not launcher and self.request.buffers_by_line(app)
            options["libstdbuf"] = host.libstdbuf if is_by_line else None
            gate = GATE if spec["gated"] else Verbatim("")
            asked = {name: key for name, key in _LAUNCH_KEYS.items() if options[name] is not None}
            if not options["ulimits"]:
                del asked["ulimits"]
            given = {**_as_words(command, host), **context, **options}
            given |= {"gate": gate, "command": command}
            script = self.renderer.script("launch/app.sh", given, asked=asked | {"command": "run"})
            spec["scripts"]["launch.sh"] = script
            if gate not in script:
                raise Mistake(
                    "templates/launch/app.sh.j2 lacks {{ gate }}. Put it before the command."
                )
        if app.timestamps:
            spec["clock_shift"] = place.host.clock_shift
        spec["has_patterns"] = app.metrics.has_patterns and not launcher

    def _launch_options(self, app: App, context: Context, host: HostPlan) -> dict[str, Any]:
        def text(template: str | None) -> str | None:
            return template and self.renderer.text(template, context)

        def word(template: str | None, check: Callable[[str], str]) -> str | None:
            return check(rendered) if (rendered := text(template)) else None

        def limit(name: str) -> tuple[str, str]:
            value = self.renderer.text(app.ulimit[name], context)
            if name in _IN_BLOCKS and value.isdecimal() and not host.has_bash:
                value = str(2 * int(value))
            return f"-{ULIMIT_FLAGS[name]}", value

        nice = word(app.nice, checked_nice)
        return {
            "ulimits": list(map(limit, app.ulimit)),
            "numa": app.numa and {"cpu": text(app.numa.cpu), "memory": text(app.numa.memory)},
            "cpus": text(app.cpus),
            "nice": None if nice is None else int(nice),
            "sched": word(app.sched, checked_sched),
            "strace": None if app.strace is None else list(map(text, app.strace)),
            "timestamps": app.timestamps,
        }

    def _add_environment(
        self, spec: LaunchedSpec, place: Placement, context: Context, added: dict[str, str]
    ) -> None:
        app = self.cluster.apps[place.app]
        ours = {
            "RUN_ID": self.run,
            "APP": place.app,
            "HOST": place.host.host.name,
            "STAGING": place.host.folder(self.run) + "/staging",
            "TASK_ID": place.task,
            "RANK": place.rank,
        }
        env = {f"FLEETPROF_{name}": str(value) for name, value in ours.items() if value is not None}
        if self.request.buffers_by_line(app, "python"):
            env["PYTHONUNBUFFERED"] = "1"
        for name, template in app.env.items():
            with self.blaming("apps", place.app, "env", name):
                env[name] = self.renderer.text(template, context)
        spec["env"], spec["added"] = env, added

    def _add_surroundings(self, spec: LaunchedSpec, place: Placement, context: Context) -> None:
        app, renderer = self.cluster.apps[place.app], self.renderer
        ready = app.ready
        steps: dict[Role, Command | None] = {"setup": app.setup, "teardown": app.teardown}
        steps["ready"] = ready.command if ready else None
        for name, command in steps.items():
            if command:
                with self.blaming("apps", place.app, name):
                    rendered = renderer.command(command, context, name, place.host.has_bash)
                    given = {**_as_words(rendered, place.host), **context, "command": rendered}
                    script = renderer.script("launch/step.sh", given, asked={"command": name})
                    spec["scripts"][f"{name}.sh"] = script
        if ready:
            with self.blaming("apps", place.app, "ready"):
                port, log = (
                    text and renderer.text(text, context) for text in (ready.port, ready.log)
                )
                spec["ready"] = _readiness(port, log, ready.timeout)
        elif app.background:
            spec["ready"] = {"by": "starting", "text": "", "timeout": 0}
        if app.render:
            with self.blaming("apps", place.app, "render"):
                spec["rendered"] = {
                    renderer.text(name, context): renderer.file(path, context)
                    for name, path in app.render.items()
                }
        with self.blaming("apps", place.app, "fetch"):
            spec["fetch"] = app.fetch and [
                checked_inside(renderer.text(pattern, context)) for pattern in app.fetch
            ]
        if place.task is not None:
            files = self.form(place.app, place.round).files
            spec["links"] = [path.name for path in files if path.name not in app.render]
            spec["sweep"] = True
        spec["timeout"] = app.timeout


def _as_words(command: str, host: HostPlan) -> dict[str, list[str]]:
    """For a program to put before a command, which may be several."""
    return {"argv": ["bash" if host.has_bash else "sh", "-c", str(command)]}


def bare(id: str, app: str | None, scripts: dict[str, str], background: bool) -> Workload:
    about: About = {
        "app": app, "round": None, "rank": None, "task": None, "attempt": 1, "role": None,
        "profiled": True, "command": None, "queued": None, "scheduled": None,
    }  # fmt: skip
    return {
        "id": id, "about": about, "background": background, "deferred": False, "auto": False,
        "scripts": scripts, "collectors": [],
    }  # fmt: skip


def launching(base: Workload, cwd: str) -> LaunchedSpec:
    return {
        **base, "kind": "launched", "cwd": cwd, "env": {}, "added": {}, "sudo": False,
        "gated": False,
        "timeout": None, "lifetime": None, "clock_shift": None, "ready": None, "rendered": {},
        "links": [], "fetch": [], "sweep": False, "has_patterns": False,
    }  # fmt: skip


def _readiness(port: str | None, log: str | None, timeout: float) -> Readiness:
    if port is not None:
        return {"by": "port", "text": checked_port(port), "timeout": timeout}
    if log is not None:
        return {"by": "log", "text": checked_pattern(log), "timeout": timeout}
    return {"by": "command", "text": "", "timeout": timeout}
