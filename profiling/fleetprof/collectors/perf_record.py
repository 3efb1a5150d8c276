"""`perf-record`: sampled call stacks, by the agent's own sampler or by perf."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from fleetprof.collectors import perf
from fleetprof.collectors.base import Probe, Recorded, Render, Settings, Unavailable, Use, retry
from fleetprof.collectors.jit_flags import ASKED, Flags, flags_for
from fleetprof.collectors.py_spy import PySpy
from fleetprof.formats.slices import read_slices
from fleetprof.formats.stack_advice import Setup
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.readings import Note, Reading
from fleetprof.protocol import SLICES
from fleetprof.protocol.workloads import CollectorSpec, Fallback
from fleetprof.spec import fields
from fleetprof.spec.model import CollectorOptions

_ATTACHED = "`runtime` adds flags as a program starts, so it does nothing for a running one."
_MAY_ABORT = "With `runtime: node`, a Node that cannot write /tmp/perf-PID.map aborts as it starts."
# perf's flags that name an event, or that sample branches, which no software event can.
_CHOOSES_EVENT = re.compile(r"-[ag]*[ebj]|--(event|pfm-events|branch-(any|filter))(=|$)")
_LOCKS_LITTLE = "perf may lock little memory here, so its buffers are small and may lose samples."
# Through a pipe, so that the trial leaves no file behind.
_TRIAL = (
    'p=$1; shift; "$p" record -q -m 4 -F 1000 -o - "$@" -- /bin/sh -c '
    """'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done' | "$p" script -i - -F event | sort -u"""
)


class Options(CollectorOptions):
    engine: Literal["auto", "builtin", "perf"] = "auto"
    frequency: fields.Count = 499
    call_graph: Literal["fp", "dwarf", "lbr", "none"] = "fp"
    event: fields.Filled | None = None
    runtime: Literal["node", "jvm", "none"] | None = None
    keep_data: bool = False  # also fetch perf.data
    args: fields.Arguments = []

    def of_perf(self) -> str | None:
        """The first that only perf knows."""
        asked = {"args": self.args, "event": self.event, "keep_data": self.keep_data}
        return next(
            filter(asked.get, asked), "call_graph: lbr" if self.call_graph == "lbr" else None
        )

    @model_validator(mode="after")
    def _suits_engine(self) -> Self:
        if self.engine == "builtin" and (option := self.of_perf()):
            raise ValueError(f"`{option}` is perf's. Leave it out, or write `engine: perf`.")
        return self


class PerfRecord(perf.PerfCollector):
    name = "perf-record"
    options = Options
    is_default = sees_processes = True
    host_notes = (*perf.PerfCollector.host_notes, _LOCKS_LITTLE, _MAY_ABORT)

    def check(self, use: Use, host: Probe) -> Settings:
        options, why = use.options, _why_perf(use, host)
        settings: Settings = {"engine": "builtin", "notes": [], "host_notes": []}
        if why:
            settings = self._check_perf(use, host, why)
        else:
            try:
                host.feature("stacks" if use.app else "host-stacks")
            except Unavailable as error:
                why = f"the built-in sampler cannot work here: {error}"
                settings = self._fall_back(use, host, why)
        return self._with_common(use, host, options.model_dump() | settings)

    def _fall_back(self, use: Use, host: Probe, why: str) -> Settings:
        if use.options.engine == "builtin":
            raise Unavailable(why)
        # Where rights are lacking, perf usually lacks them too, and installing it would not help.
        is_of_rights = "perf_event" in why
        try:
            return self._check_perf(use, host, why, is_of_rights)
        except Unavailable as error:
            raise Unavailable(Note.quiet(why) if is_of_rights else f"{why} And {error}") from None

    def _with_common(self, use: Use, host: Probe, settings: Settings) -> Settings:
        options, notes = use.options, settings["notes"]
        most = host.facts.get("sysctl.kernel.perf_event_max_sample_rate", "")
        if most.isdigit() and int(most) < options.frequency:
            settings["frequency"] = int(most)
            notes.append(f"kernel.perf_event_max_sample_rate limits sampling to {most} Hz.")
            settings["host_notes"] += [] if "frequency" in options.model_fields_set else notes[-1:]
        is_launched = bool(use.app and use.app.run)
        if options.runtime in ASKED and not is_launched:
            notes.append(_ATTACHED)
        # With perf.data, the agent does not learn of the processes whose maps it would remove.
        may_guess = settings.get("streamed", True)
        flags = Flags({})
        if use.app and is_launched:
            flags = flags_for(use.app, host, options.runtime, may_guess)
        if options.runtime == "node" and is_launched:
            notes.append(_MAY_ABORT)
        beside = [one.name for one in use.app.collect or ()] if use.app else []
        return settings | {
            "runtime": options.runtime if is_launched else None,
            "flags": flags.by_variable,
            "withheld": flags.withheld,
            "is_attached": not is_launched,
            "is_rate_chosen": "frequency" in options.model_fields_set,
            "is_root": host.is_root,
            "sees_python": PySpy.name in beside,
        }

    def _check_perf(self, use: Use, host: Probe, why: str, in_doubt: bool = False) -> Settings:
        path, notes = perf.find_perf(host)
        options, target = use.options, [] if use.app else ["-a"]
        event = _event(options)
        if host.thorough or in_doubt:
            arguments = [*target, *(["-e", event] if event else [])]
            words = host.run("/bin/sh", "-c", _TRIAL, "sh", path, "--no-bpf-event", *arguments)[1]
            if re.search(perf.TOO_OLD, words):
                words = host.run("/bin/sh", "-c", _TRIAL, "sh", path, *arguments)[1]
            # A chosen event may simply not have happened.
            is_quiet = options.event and not words.strip()
            if not is_quiet and not re.search(r"(?m)^ *(?!Error|WARNING|Warning)\S+: *$", words):
                raise Unavailable(
                    self.diagnose(words, host.facts)
                    if words.strip()
                    else "perf runs, but records no samples. Set tools.perf to one that does."
                )
        version = re.search(r"(\d+)\.(\d+)", host.run(path, "--version")[1])
        pages = None if host.is_root or _may_lock_enough(host) else _fair_pages(use)
        notes.append(f"perf records, since {why}")
        return {
            "engine": "perf",
            "perf": path,
            "control": True,
            "event": event,
            "target": target,
            # A script of the user's own writes or reads perf.data, as does whoever wants that file.
            "streamed": not (options.keep_data or use.own_templates & {"", "fold"}),
            "has_pmu": any(not event.startswith("msr/") for event in host.pmu_events),
            "pages": pages,
            "has_ping": bool(version and (int(version[1]), int(version[2])) >= (5, 12)),
            "notes": [*notes, _LOCKS_LITTLE] if pages else [*notes],
            "host_notes": notes,
        }

    def engine(self, settings: Settings) -> str | None:
        return str(settings.get("engine", "perf"))

    def suits_every_task(self, settings: Settings) -> bool:
        return self.engine(settings) == "builtin"

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        if settings["engine"] == "builtin":
            return {
                "kind": "stacks",
                "name": self.name,
                "required": False,
                "frequency": settings["frequency"],
                "is_rate_chosen": settings["is_rate_chosen"],
                "has_callers": settings["call_graph"] != "none",
                "removes_maps": bool(settings["flags"]),
            }
        notes = [] if settings["pages"] else [_LOCKS_LITTLE]
        smaller: list[Fallback] = [
            {**retry("mapping pages|failed to mmap"), "env": {"FLEETPROF_PAGES": n}, "notes": notes}
            for n in ("32", "8", "1")
        ]
        # Some kernels refuse a user all call chains unless the kernel's part is left out.
        own_frames: Fallback = {
            **retry("perf_event_paranoid setting"),
            "env": {"FLEETPROF_UNPRIVILEGED": "1"},
        }
        return {
            **self.perf_tool(settings, render, own_frames, *smaller),
            # `disable` would also hide the programs that start on a host before it is measured.
            "armed": {"by": "control", "text": "ping" if settings["has_ping"] else ""},
            "steps": ["stream" if settings["streamed"] else "fold"],
            "removes_maps": bool(settings["flags"]),
            "discard": [] if settings["keep_data"] else ["perf.data"],
        }

    def environment(self, settings: Settings) -> dict[str, str]:
        return dict(settings["flags"])

    def uses_counters(self, settings: Settings) -> bool:
        return settings.get("has_pmu", False) and perf.needs_counter(settings["event"] or "cycles")

    def read(self, recorded: Recorded) -> Reading:
        settings = recorded.settings
        # Only a clock's samples come at a steady pace.
        event = settings["event"] or ("cycles" if settings.get("has_pmu") else "cpu-clock")
        frequency = settings["frequency"] if "-clock" in event else None
        known = {key: settings[key] for key in Setup._fields if key in settings}
        setup = Setup(**{"engine": "perf", **known}, has_flags=bool(settings.get("flags")))
        stem = recorded.folder / self.name
        if (slices := Path(f"{stem}{SLICES}")).is_dir() and not Path(f"{stem}.stacks").exists():
            reading = read_slices(slices, recorded.stacks, setup, recorded.names)
        else:
            reading = read_stacks(stem, recorded.stacks, frequency, setup, recorded.names)
        reading.silent_when_idle = True
        # perf says nothing when it falls back.
        is_timed = any("clock" in one.event for one in reading.profiles)
        if is_timed and (asked := settings["event"]) and perf.needs_counter(asked):
            reading.notes.append(f"this host cannot sample {asked}, so CPU time was sampled.")
        return reading


def _why_perf(use: Use, host: Probe) -> str | None:
    """If the user has asked for something of perf's."""
    options = use.options
    if options.engine != "auto":
        return "`engine` says so." if options.engine == "perf" else None
    if option := options.of_perf() or ("tools.perf" if "perf" in host.tools else None):
        return f"`{option}` is set."
    return "a template of yours is for it." if use.own_templates else None


def _event(options: Options) -> str | None:
    """perf's own default is cycles, whose samples stand for no fixed stretch of CPU time."""
    is_chosen = options.call_graph == "lbr" or any(map(_CHOOSES_EVENT.match, options.args))
    return options.event or (None if is_chosen else "cpu-clock")


def _may_lock_enough(host: Probe) -> bool:
    """With 36 KiB for each CPU, a second perf still gets buffers of 8 pages."""
    kib = host.run("/bin/sh", "-c", "ulimit -H -l")[1].strip()
    return not kib.isdigit() or int(kib) >= 36 * host.facts.get("cpus", 1)


def _fair_pages(use: Use) -> int:
    """The kernel lets a user lock 129 pages a CPU for all perfs, and the first would take all."""
    # Room for other apps too, unless each sample holds a copy of the stack.
    perfs = use.copies + (0 if use.options.call_graph == "dwarf" else 6)
    return 1 << max(1, 129 // perfs - 1).bit_length() - 1
