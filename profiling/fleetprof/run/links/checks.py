"""What a host must have before any app starts."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal

from fleetprof import collectors
from fleetprof.collectors import Unavailable
from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.launchers import programs_of
from fleetprof.plan.request import Request
from fleetprof.plan.templates import Context
from fleetprof.plan.units import ULIMIT_FLAGS, Placement, Planner
from fleetprof.protocol import USUAL_WORKDIR
from fleetprof.protocol.check import Malformed
from fleetprof.protocol.requests import Ran, Surveyed
from fleetprof.run.links.confinement import confinements
from fleetprof.run.links.session import Refused, Session
from fleetprof.spec.host import Host
from fleetprof.spec.model import App
from fleetprof.transports.stream import LinkError

CheckResult = Literal["ok", "fact", "note", "skipped", "failed"]  # only `check` tells a fact
_LEAST_FREE = 1 << 20
_NO_CAP = "it has no RAPL limit that may be written. Set sudo: true, and unlock it in the BIOS."
# Old uutils' stdbuf unpacks its library for one command only. The GNU one may be beside it.
_FIND_LIBSTDBUF = (
    "for s in stdbuf gnustdbuf; do l=$($s -oL printenv LD_PRELOAD 2>/dev/null); l=${l##*:}; "
    '[ -f "$l" ] && echo "$l" && break; done'
)
_PLAIN_WORD = re.compile(r"[\w./+-]+")
_SHELL_WORD = re.compile(
    r"alias|bg|break|builtin|case|cd|command|continue|coproc|declare|echo|eval|exec|exit|export"
    r"|false|for|function|getopts|hash|if|kill|let|local|mapfile|printf|pushd|pwd|read|readonly"
    r"|return|select|set|shift|shopt|source|test|times?|trap|true|type|typeset|ulimit|umask|unset"
    r"|until|wait|while|\."
)


@dataclass
class Checked:
    host_plan: HostPlan
    results: list[tuple[str, CheckResult, str]] = field(default_factory=list)  # topic, level, text
    # Of the apps that are sought: those that it has, and what it said of the others.
    matched: set[str] = field(default_factory=set)
    unmatched: dict[str, str] = field(default_factory=dict)
    is_left_out: bool = False  # it has no app at all

    def add(self, topic: str, level: CheckResult, text: str = "") -> None:
        self.results.append((topic, level, text))

    def texts(self, level: CheckResult) -> list[str]:
        return [text for _, its, text in self.results if its == level]


class HostProbe:
    def __init__(self, session: Session, host: Host, survey: Surveyed, thorough: bool) -> None:
        self._session, self._sysfs = session, host.sysfs
        self.facts: Mapping[str, Any] = survey["facts"]
        self.tools: Mapping[str, str] = host.tools
        self.pmu_events: Sequence[str] = survey["pmu_events"]
        self.allowed_cpus: Sequence[int] = survey["allowed_cpus"]
        self.is_root, self.thorough = survey["is_root"], thorough
        self.versions: dict[str, str] = {}
        self._found: dict[tuple[str, ...], str | None] = {}
        self._ran: dict[tuple[str, ...], Ran] = {}

    def which(self, *names: str) -> str | None:
        if names not in self._found:
            self._found[names] = self._session.ask(
                {"op": "which", "names": list(names)}, str | None
            )
        return self._found[names]

    def run(self, *argv: str, seconds: float = 20) -> tuple[int | None, str]:
        if argv not in self._ran:
            self._ran[argv] = self._session.ask(
                {"op": "run", "argv": list(argv), "seconds": seconds}, Ran
            )
        return self._ran[argv]["code"], self._ran[argv]["output"]

    def feature(self, name: str) -> None:
        try:
            self._session.do({"op": "try_sampler", "sampler": name, "sysfs": self._sysfs})
        except Refused as error:
            raise Unavailable(str(error)) from None

    def version(self, tool: str, text: str) -> None:
        self.versions[tool] = text


def check_host(
    session: Session, planner: Planner, host: Host, thorough: bool, survey_tools: bool = False
) -> Checked:
    """`survey_tools`: also look for some tools that the run does not use."""
    request = planner.request
    apps = {name: app for name, app in request.cluster.apps.items() if host.name in app.hosts}
    survey = _survey(session, host.workdir)
    checked = Checked(HostPlan(host, survey["workdir"], survey["facts"]))
    checked.host_plan.kernel_id = survey["boot"].partition(" ")[0][:40]
    checked.add("reach", "ok")
    checked.add("python", "ok", str(survey["facts"].get("python")))
    for topic, text in confinements(host.route, survey):
        checked.add(topic, "fact" if topic == "session" else "note", text)
    if _needs_root(request, host, apps) and not survey["is_root"]:
        try:
            session.elevate(request.password)
            survey["is_root"] = True
            checked.add("sudo", "ok")
        except Refused as error:
            checked.add("sudo", "failed", str(error))
            return checked
    _locate(session, checked, planner, apps)
    if apps and apps.keys() <= checked.unmatched.keys():
        checked.is_left_out = True
        return checked
    _check_space(session, checked, survey, request, apps)
    tuned = request.cluster.tune.sysctl.items()
    survey["facts"] |= {f"sysctl.{name.replace('/', '.')}": value for name, value in tuned}
    probe = HostProbe(session, host, survey, thorough)
    if stray := set(cpu_list(host.collector_cpus)) - set(probe.allowed_cpus):
        checked.add("cpus", "failed", f"collector_cpus: there is no CPU {min(stray)} to use here.")
    _check_shell(probe, checked, request, apps)
    for name, app in apps.items():
        context = _first_context(planner, name, checked.host_plan)
        is_first = any(form.hosts[0] == host.name for form in request.cluster.forms[name].values())
        _check_programs(probe, checked, name, app, is_first)
        _check_command(probe, checked, planner, name, _first_word(planner, context, app))
    _check_collectors(probe, checked, request)
    if request.cluster.power_cap and not session.ask({"op": "may_cap", "sysfs": host.sysfs}, bool):
        checked.add("power cap", "failed", _NO_CAP)
    used = {topic for topic, _, _ in checked.results}
    for name, collector in collectors.BUILT_IN.items() if survey_tools else ():
        try:
            if name not in used and (found := collector.survey(probe)):
                checked.add(name, "ok", found)
        except Unavailable as error:
            checked.add(name, "failed" if name in host.tools else "skipped", str(error))
    checked.host_plan.facts |= probe.versions
    return checked


def cpu_list(text: str | None) -> list[int]:
    ranges = (piece.partition("-") for piece in text.split(",")) if text else ()
    return [cpu for first, _, last in ranges for cpu in range(int(first), int(last or first) + 1)]


def _survey(session: Session, workdir: str) -> Surveyed:
    survey = session.ask({"op": "survey", "workdir": workdir}, Surveyed)
    facts = list(survey["facts"].items())[:200]
    survey["facts"] = {k[:100]: v if isinstance(v, int) else v[:200] for k, v in facts}
    return survey


def _needs_root(request: Request, host: Host, apps: dict[str, App]) -> bool:
    tune = request.cluster.tune
    is_tuned = tune.sysctl or tune.drop_caches or (tune.governor and host.sysfs == "/sys")
    return bool(host.sudo or is_tuned or any(app.sudo for app in apps.values()))


def _first_context(planner: Planner, app: str, host_plan: HostPlan) -> Context:
    rounds, host = planner.request.rounds, host_plan.host.name
    first = next(one for one in rounds if host in planner.form(app, one).hosts)
    return planner.context_of(Placement(app, host_plan, first))


def _locate(session: Session, checked: Checked, planner: Planner, apps: dict[str, App]) -> None:
    for name, app in apps.items():
        if app.attach and not app.after:
            target = planner.target(app, _first_context(planner, name, checked.host_plan))
            try:
                pid = session.ask({"op": "locate", "target": target}, int)
                checked.add("attach", "ok", f"pid {pid}")
                checked.matched.add(name)
            except Refused as error:
                if name in planner.request.sought:
                    checked.unmatched[name] = str(error)
                else:
                    checked.add("attach", "failed", f"{name}: {error}")


def _check_space(
    session: Session, checked: Checked, survey: Surveyed, request: Request, apps: dict[str, App]
) -> None:
    folders = request.cluster.folders_on(checked.host_plan.host.name)
    shipped = [status for folder in folders for _, _, status in request.shipped[folder]]
    needed = _LEAST_FREE + sum(status.st_size for status in shipped)
    runs_there = any(s.st_mode & 0o100 for s in shipped) or any(a.setup for a in apps.values())
    asked = survey["workdir"]

    def fault(place: Surveyed) -> str | None:
        if place["free_bytes"] is None:
            return "is not a folder that this user may write to"
        return "is mounted noexec" if place["noexec"] and runs_there else None

    why = fault(survey)
    if why and (survey["noexec"] or asked == USUAL_WORKDIR):
        others = (_survey(session, folder) for folder in (USUAL_WORKDIR, "/tmp", "~"))
        if other := next((place for place in others if not fault(place)), None):
            level: CheckResult = "fact" if asked == USUAL_WORKDIR else "note"
            checked.add("space", level, f"{asked} {why}, so {other['workdir']} is used.")
            checked.host_plan.workdir, survey, why = other["workdir"], other, None
    if why:
        checked.add("space", "failed", f"{asked} {why}. Set workdir.")
        return
    room = survey["free_bytes"] or 0
    if room < needed:
        free = f"{survey['workdir']} has only {room / 2**20:.1f} MB free."
        checked.add("space", "failed", f"{free} Free some space, or set workdir.")
    else:
        free = f"{room / 2**30:.1f} GB" if room >> 30 else f"{room / 2**20:.0f} MB"
        checked.add("space", "ok", free)


def _check_shell(
    probe: HostProbe, checked: Checked, request: Request, apps: dict[str, App]
) -> None:
    host_plan = checked.host_plan
    started = {name: app for name, app in apps.items() if app.run}
    host_plan.has_bash = not started or bool(probe.which("bash"))
    if any(map(request.buffers_by_line, started.values())):
        code, output = probe.run("/bin/sh", "-c", _FIND_LIBSTDBUF)
        host_plan.libstdbuf = output.splitlines()[-1] if code == 0 and output else None
    for name, app in () if host_plan.has_bash else started.items():
        for limit in app.ulimit:
            if probe.run("/bin/sh", "-c", f"ulimit -{ULIMIT_FLAGS[limit]}")[0] != 0:
                text = f"{name}: this host's sh cannot set ulimit.{limit}. Install bash."
                checked.add("programs", "failed", text)


def _check_programs(
    probe: HostProbe, checked: Checked, name: str, app: App, is_first: bool
) -> None:
    host, programs = checked.host_plan.host, checked.host_plan.programs
    wanted: dict[str, object] = {"numactl": app.numa, "taskset": app.cpus, "chrt": app.sched}
    wanted |= {"nice": app.nice is not None, "strace": app.strace is not None}
    for program in [*filter(wanted.get, wanted), *programs_of(app, is_first)]:
        given = host.tools.get(program)
        # prte's companions, and a launcher's daemon, lie beside it.
        beside = [f"{os.path.dirname(path)}/{program}" for path in programs.values()]
        if path := probe.which(*([given] if given else [*beside, program])):
            programs[program] = path
            checked.add("programs", "ok")
            if program == "mpirun":
                version = probe.run(path, "--version")[1]
                checked.host_plan.is_hydra = bool(re.search(r"HYDRA|Intel\(R\) MPI", version))
        else:
            fix = "Install it" + ("." if program in wanted else f", or set tools.{program}.")
            text = f"{name} needs {given or program}, which is missing. {fix}"
            checked.add("programs", "failed", text)


def _check_command(
    probe: HostProbe, checked: Checked, planner: Planner, name: str, first: str | None
) -> None:
    app = planner.cluster.apps[name]
    # Something earlier may yet make the program, or say where it is.
    if not first or app.setup or "PATH" in app.env:
        return
    if "/" in first and not first.startswith("/"):
        shipped = [path.name for path in app.files] + [n.partition("/")[0] for n in app.render]
        top = os.path.normpath(first).partition("/")[0]
        if top != ".." and top not in shipped and not any("{" in one for one in shipped):
            checked.add("programs", "failed", f"{name}: {first} is not shipped. Add it to files.")
    elif probe.which(first):
        checked.add("programs", "ok")
    elif all(planner.cluster.apps[other].is_service for other in app.after):
        text = f"{name}: {first} is not installed. Install it, or ship it with files."
        checked.add("programs", "failed", text)


def _first_word(planner: Planner, context: Context, app: App) -> str | None:
    words = app.run if isinstance(app.run, list) else (app.run or "").split()
    if not app.run or (app.pool and "{" in words[0]):
        return None
    if isinstance(app.run, list):
        return planner.renderer.text(words[0], context)
    try:
        first, *rest = shlex.split(app.run.partition("{{")[0] + "\0", comments=False)
    except ValueError:
        return None
    first = first if rest or "{{" in app.run else first.removesuffix("\0")
    is_guarded = "||" in app.run or (rest and rest[0].startswith("("))
    is_program = _PLAIN_WORD.fullmatch(first) and not _SHELL_WORD.fullmatch(first)
    return first if is_program and not is_guarded else None


def _check_collectors(probe: HostProbe, checked: Checked, request: Request) -> None:
    host_plan = checked.host_plan
    host_plan.check_collectors(request, probe, (LinkError, Refused, Malformed), checked.unmatched)
    for choice, why in host_plan.skipped:
        checked.add(choice.collector.name, "failed" if choice.required else "skipped", why)
    for choice, settings in host_plan.collectors:
        if choice.collector.is_on_demand and choice.collector.version_of not in probe.versions:
            continue  # nothing was asked about it
        for note in settings.get("notes", ()):  # a run has them with what the collector recorded
            checked.add(choice.collector.name, "fact", f"{choice.collector.name}: {note}")
        version = probe.versions.get(choice.collector.version_of, "")
        checked.add(choice.collector.name, "ok", version)
        if engine := choice.collector.engine(settings):
            checked.add("engine", "ok", engine)
    users = [c for c, settings in host_plan.collectors if c.collector.uses_counters(settings)]
    # The kernel switches counters with threads, so those on different apps do not compete.
    # The default collectors are made to run together.
    rivals = {
        choice.collector.name
        for pair in combinations(users, 2)
        if pair[0].app == pair[1].app or None in (pair[0].app, pair[1].app)
        if all(c.required for c in pair) or any(c.collector.monopolises_counters for c in pair)
        for choice in pair
    }
    if rivals:
        names = " and ".join(sorted(rivals))
        text = f"{names} compete for the CPU's counters. Use them in separate runs."
        checked.add("counters", "note", text)
