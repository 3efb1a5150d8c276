"""`vtune`: any analysis of Intel VTune, with a result directory for each host and window."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, Literal

from fleetprof.collectors.base import Collector, Probe, Recorded, Render, Settings, Unavailable, Use
from fleetprof.formats.vtune import read_vtune_reports
from fleetprof.model.readings import Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.model import CollectorOptions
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
        by_ptrace = options.analysis in _BY_PTRACE and options.knobs.get("sampling-mode") != "hw"
        if by_ptrace and app is None:
            raise Unavailable(
                "a whole host needs hardware sampling. Add knobs: {sampling-mode: hw}."
            )
        if by_ptrace and (scope := host.facts.get("sysctl.kernel.yama.ptrace_scope", "0")) != "0":
            raise Unavailable(
                f"kernel.yama.ptrace_scope is {scope}, and VTune needs 0. "
                "Add tune: {sysctl: {kernel.yama.ptrace_scope: 0}}."
            )
        if not by_ptrace and host.facts.get("sysctl.kernel.nmi_watchdog", "0") != "0":
            notes.append(
                "the NMI watchdog holds a counter. Add tune: {sysctl: {kernel.nmi_watchdog: 0}}."
            )
        can_launch = app and app.run and not (app.mpi or app.pool)
        if options.mode == "launch" and not can_launch:
            raise Unavailable("VTune can launch only a plain app. Use mode: attach.")
        is_plain = can_launch and app and not app.ready and not use.harnessed
        mode = options.mode or ("launch" if is_plain else "attach")
        return dict(
            options.model_dump(),
            path=path,
            script=script,
            mode=mode if app else "system",
            by_ptrace=by_ptrace,
            reports=REPORTS,
            notes=notes,
        )

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        return {
            **self.tool(settings),
            "mode": "wrapping" if settings["mode"] == "launch" else "per-window",
            "windows": settings["windows"],
            "armed": {"by": "log", "text": "Collection started"},
            "stopped": "Collection (stopped|detached|failed)",
            "steps": ["stop", "report"],
        }

    def uses_counters(self, settings: Settings) -> bool:
        # Even user-mode hotspots counts a few events, for its insights.
        has_insights = settings["knobs"].get("enable-characterization-insights") != "false"
        return not settings["by_ptrace"] or (settings["analysis"] == "hotspots" and has_insights)

    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        errors = re.findall(r"(?:Fatal error|Error): *(.*)", words)
        return "VTune did not start: " + (errors[0][:300] if errors else last_words(words))

    def read(self, recorded: Recorded) -> Reading:
        paths = [recorded.folder / f"vtune-{report}.csv" for report in REPORTS]
        if not (present := [path for path in paths if path.exists()]):
            return Reading("empty", ["VTune wrote no report; see vtune.log."])
        return read_vtune_reports(present, recorded.stacks)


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
