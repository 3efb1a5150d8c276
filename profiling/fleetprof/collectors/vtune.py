"""`vtune`: any analysis of Intel VTune, with a result directory for each host and window."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, Literal

from fleetprof.collectors.base import Collector, Probe, Recorded, Render, Settings, Unavailable, Use
from fleetprof.collectors.vtune_trial import TRIAL_SECONDS, trial
from fleetprof.formats.vtune import read_vtune_reports
from fleetprof.model.readings import Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.model import App, CollectorOptions
from fleetprof.text import last_words

_INSIDE = ("bin64/vtune", "bin/vtune", "vtune", "vtune/latest/bin64/vtune", "latest/bin64/vtune")
_INSIDE_OLD = ("bin64/amplxe-cl", "amplxe-cl")
_USUAL = (
    *(
        f"{root}/intel/oneapi/vtune/{version}/bin64/vtune"
        for root in ("/opt", "~")
        for version in ("latest", "*")
    ),
    "/opt/intel/vtune_profiler*/bin64/vtune",
    "/opt/intel/vtune_amplifier*/bin64/amplxe-cl",
)
_SCRIPTS = ("env/vars.sh", "vtune-vars.sh", "amplxe-vars.sh", "../../setvars.sh")
_VERSION = (
    'v=$1; shift; for s; do if [ -f "$s" ]; then '
    'set --; . "$s" >/dev/null 2>&1; echo "env=$s"; break; fi; done; "$v" --version'
)
_BY_PTRACE = ("hotspots", "threading", "memory-consumption", "concurrency", "locksandwaits")
# The knob that puts such an analysis on the CPU's counters instead.
_MODE_KNOBS = {"hotspots": "sampling-mode", "threading": "sampling-and-waits"}
_MANAGED = re.compile(r"\b(python[\d.]*|java|dotnet)\b|\.py\b")
_PTRACE_SCOPE = "kernel.yama.ptrace_scope"
REPORTS = ("summary", "hotspots", "top-down")


class Options(CollectorOptions):
    analysis: fields.Filled = "hotspots"
    knobs: dict[fields.Filled, str] = {}
    mode: Literal["launch", "attach"] | None = None
    windows: fields.Filled | None = None  # the name of those to record; the outermost by default
    args: fields.Arguments = []


class Vtune(Collector):
    name = version_of = "vtune"
    options = Options
    monopolises_counters = True

    def survey(self, host: Probe) -> str:
        return find_vtune(host)[0]

    def check(self, use: Use, host: Probe) -> Settings:
        path, script = find_vtune(host)
        options, app, notes = use.options, use.app, []
        knob = _MODE_KNOBS.get(options.analysis)
        for other in set(_MODE_KNOBS.values()) & options.knobs.keys() - {knob} if knob else ():
            raise Unavailable(f"{options.analysis} has no knob {other}. Write {knob}.")
        by_ptrace = options.analysis in _BY_PTRACE and options.knobs.get(knob) != "hw"
        if by_ptrace and app is None:
            fix = f"Add knobs: {{{knob}: hw}}." if knob else "Choose another analysis."
            raise Unavailable(f"a whole host needs hardware sampling. {fix}")
        if by_ptrace and (scope := host.facts.get(f"sysctl.{_PTRACE_SCOPE}", "0")) != "0":
            raise Unavailable(
                f"{_PTRACE_SCOPE} is {scope}, and VTune needs 0. "
                f"Add tune: {{sysctl: {{{_PTRACE_SCOPE}: 0}}}}."
            )
        if not by_ptrace and host.facts.get("sysctl.kernel.nmi_watchdog", "0") != "0":
            notes.append(
                "the NMI watchdog holds a counter. Add tune: {sysctl: {kernel.nmi_watchdog: 0}}."
            )
        can_launch = app and app.run and not (app.mpi or app.pool)
        if options.mode == "launch" and not can_launch:
            raise Unavailable("VTune can launch only a plain app. Use mode: attach.")
        is_plain = can_launch and app and not (app.is_service or use.harnessed or _is_managed(app))
        mode = options.mode or ("launch" if is_plain else "attach")
        settings = dict(
            options.model_dump(),
            path=path,
            script=script,
            mode=mode if app else "system",
            by_ptrace=by_ptrace,
            defaults=_defaults(path, mode == "launch", options.args),
            reports=REPORTS,
            notes=notes,
        )
        # A process that is not ours must not be the first on which `stop` is tried.
        if host.thorough or (app and app.attach):
            self._try(host, settings)
        return settings

    def _try(self, host: Probe, settings: Settings) -> None:
        outcome, words = trial(host, settings)
        if outcome == "killed":
            raise Unavailable(
                "in a trial, this VTune ended the process that it had attached to. "
                "Use another version, or mode: launch."
            )
        if outcome == "late":
            raise Unavailable(
                f"VTune did not finish a trial in {TRIAL_SECONDS} s. Run its vtune-self-checker.sh."
            )
        if outcome != "reported" and not _awaits_tune(host, words):
            raise Unavailable(f"VTune failed in a trial: {_error(words)}")

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        return {
            **self.tool(settings),
            "mode": "wrapping" if settings["mode"] == "launch" else "per-window",
            "windows": settings["windows"],
            "armed": {"by": "log", "text": "Collection started"},
            "stopped": "Collection (stopped|detached|failed)",
            "steps": ["pause", "resume", "stop", "report"],
            "one_process": True,
            "exclusive": not settings["by_ptrace"],
        }

    def uses_counters(self, settings: Settings) -> bool:
        # Even user-mode hotspots counts a few events, for its insights.
        has_insights = settings["knobs"].get("enable-characterization-insights") != "false"
        return not settings["by_ptrace"] or (settings["analysis"] == "hotspots" and has_insights)

    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        return "VTune did not start: " + _error(words)

    def read(self, recorded: Recorded) -> Reading:
        paths = [recorded.folder / f"vtune-{report}.csv" for report in REPORTS]
        if not (present := [path for path in paths if path.exists()]):
            return Reading("empty", ["VTune wrote no report; see vtune.log."])
        reading = read_vtune_reports(present, recorded.stacks, names_columns=False)
        log = recorded.folder / "vtune.log"
        said = log.read_text(errors="replace") if log.exists() else ""
        if limit := re.search(r"data limit of (\d+ MB) is reached", said):
            reading.status = "damaged"
            reading.notes.append(
                f"VTune stopped recording at its data limit of {limit[1]}. Raise -data-limit."
            )
        return reading


def _is_managed(app: App) -> bool:
    """Whether VTune is to name the functions of a runtime, which it cannot if it launches it."""
    return bool(_MANAGED.search(app.run if isinstance(app.run, str) else " ".join(app.run or ())))


def _defaults(path: str, launches: bool, args: list[str]) -> list[str]:
    """Our options, but for those that the user gives."""
    # Left to itself it stops recording at 1,000 MB or less, and thins a large result's samples.
    ours = {"data-limit": "0"}
    if not path.endswith("amplxe-cl"):  # whose early versions lack the option
        ours["finalization-mode"] = "full"
    if launches:
        # The app's parent is then a Python of ours, and VTune aborts in those it does not know.
        ours["mrte-mode"] = "native"
    given = {word.lstrip("-").partition("=")[0] for word in args}
    return [f"-{name}={value}" for name, value in ours.items() if name not in given]


def _error(words: str) -> str:
    errors = re.findall(r"(?:Fatal error|Error): *(.*)", words)
    return errors[0][:300] if errors else last_words(words)


def _awaits_tune(host: Probe, words: str) -> bool:
    """Whether VTune asks for a setting that `tune` is about to change."""
    for name in (_PTRACE_SCOPE, "kernel.perf_event_paranoid"):
        if name.rpartition(".")[2] in words:
            code, now = host.run("/bin/cat", "/proc/sys/" + name.replace(".", "/"))
            wanted = host.facts.get(f"sysctl.{name}")
            return wanted is not None and (code, now.strip()) != (0, wanted)
    return False


def find_vtune(host: Probe) -> tuple[str, str | None]:
    """The program, and the script that sets up its environment."""
    if given := host.tools.get("vtune"):
        path = host.which(given, *(f"{given}/{name}" for name in _INSIDE + _INSIDE_OLD))
        problem = f"tools.vtune: there is no vtune or amplxe-cl at {given}. Correct the path."
    else:
        path = host.which("vtune", "amplxe-cl", *_USUAL)
        problem = "VTune is not on PATH or in /opt/intel. Install it, or set tools.vtune."
    if not path:
        raise Unavailable(problem)
    root = PurePosixPath(path).parent.parent
    scripts = [str(root / script) for script in _SCRIPTS]
    shell = host.which("bash") or "/bin/sh"
    code, words = host.run(shell, "-c", _VERSION, "sh", path, *scripts, seconds=60)
    if code != 0:
        raise Unavailable(f"{path} does not run: {last_words(words)} Check tools.vtune.")
    script = re.match(r"env=(.*)\n", words)
    host.version("vtune", words[script.end() if script else 0 :].strip().partition("\n")[0][:100])
    return path, script and script[1]
