"""`perf-record`: sampled call stacks, named and folded on the host."""

import re
from collections.abc import Callable
from typing import Literal

from fleetprof.collectors.base import Probe, Recorded, Settings, Unavailable, Use, retry
from fleetprof.collectors.perf import (
    TOO_OLD,
    PerfCollector,
    find_perf,
    needs_counter,
    without_control,
)
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.readings import Reading
from fleetprof.protocol.workloads import CollectorSpec, Fallback
from fleetprof.spec import fields
from fleetprof.spec.model import CollectorOptions

_RUNTIMES = {
    "node": {"NODE_OPTIONS": "--perf-basic-prof --interpreted-frames-native-stack"},
    "jvm": {
        "JAVA_TOOL_OPTIONS": (
            "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
        )
    },
}
_ATTACHED = {
    "node": "an attached Node has named frames only if it was started with --perf-basic-prof.",
    "jvm": (
        "an attached JVM has named frames only with -XX:+PreserveFramePointer, "
        "and once you have run `jcmd PID Compiler.perfmap`."
    ),
}
# Through a pipe, so that the trial leaves no file behind.
_TRIAL = (
    'p=$1; shift; "$p" record -q -m 4 -F 1000 -o - "$@" -- /bin/sh -c '
    """'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done' | "$p" script -i - -F event | sort -u"""
)


class Options(CollectorOptions):
    frequency: fields.Count = 499
    call_graph: Literal["fp", "dwarf", "lbr", "none"] = "fp"
    event: fields.Filled | None = None
    runtime: Literal["node", "jvm"] | None = None
    keep_data: bool = False  # also fetch perf.data
    args: fields.Arguments = []


class PerfRecord(PerfCollector):
    name = "perf-record"
    options = Options

    def check(self, use: Use, host: Probe) -> Settings:
        perf, notes = find_perf(host)
        options, target = use.options, [] if use.app else ["-a"]
        if host.thorough and host.facts:
            arguments = [*target, *(["-e", options.event] if options.event else [])]
            words = host.run("/bin/sh", "-c", _TRIAL, "sh", perf, "--no-bpf-event", *arguments)[1]
            if re.search(TOO_OLD, words):
                words = host.run("/bin/sh", "-c", _TRIAL, "sh", perf, *arguments)[1]
            # A chosen event may simply not have happened.
            is_quiet = options.event and not words.strip()
            if not is_quiet and not re.search(r"(?m)^ *(?!Error|WARNING|Warning)\S+: *$", words):
                raise Unavailable(
                    self.diagnose(words, host.facts)
                    if words.strip()
                    else "perf runs, but records no samples. Set tools.perf to one that does."
                )
        frequency = options.frequency
        most = host.facts.get("sysctl.kernel.perf_event_max_sample_rate", "")
        if most.isdigit() and int(most) < frequency:
            frequency = int(most)
            notes.append(f"kernel.perf_event_max_sample_rate limits sampling to {most} Hz.")
        is_launched = bool(use.app and use.app.run)
        if options.runtime and not is_launched:
            notes.append(_ATTACHED[options.runtime])
        return dict(
            options.model_dump(),
            perf=perf,
            target=target,
            frequency=frequency,
            runtime=options.runtime if is_launched else None,
            has_pmu=any(not event.startswith("msr/") for event in host.pmu_events),
            notes=notes,
            # In KiB: with this much of its own, a second perf has 8 pages for each CPU.
            ample_lock=None if host.is_root else 36 * int(host.facts.get("cpus", 1)),
            fair_pages=_fair_pages(use),
        )

    def describe(self, settings: Settings, render: Callable[..., str]) -> CollectorSpec:
        note = "perf may lock little memory here, so its buffers are small and may lose samples."
        steps = [("may lock little", settings["fair_pages"])]
        steps += [("mapping pages|failed to mmap", pages) for pages in (32, 8, 1)]
        smaller: list[Fallback] = [
            {**retry(words), "env": {"FLEETPROF_PAGES": str(pages)}, "notes": [note]}
            for words, pages in steps
        ]
        # Some kernels refuse a user all call chains unless the kernel's part is left out.
        own_frames: Fallback = {
            **retry("perf_event_paranoid setting"),
            "env": {"FLEETPROF_UNPRIVILEGED": "1"},
        }
        again = retry("No such process")
        return {
            **self.tool(),
            "armed": {"by": "control", "text": ""},
            "steps": ["fold"],
            "discard": [] if settings["keep_data"] else ["perf.data"],
            "fallbacks": [without_control(render), own_frames, *smaller, again],
        }

    def environment(self, settings: Settings) -> dict[str, str]:
        return _RUNTIMES.get(settings["runtime"], {})

    def uses_counters(self, settings: Settings) -> bool:
        return settings["has_pmu"] and needs_counter(settings["event"] or "cycles")

    def read(self, recorded: Recorded) -> Reading:
        reading = read_stacks(
            recorded.folder / self.name, recorded.settings["frequency"], recorded.stacks
        )
        asked = recorded.settings["event"]
        # perf says nothing when it falls back.
        if asked and needs_counter(asked) and any("clock" in one.event for one in reading.profiles):
            reading.notes.append(f"this host cannot sample {asked}, so CPU time was sampled.")
        return reading


def _fair_pages(use: Use) -> int:
    """The kernel lets a user lock 129 pages a CPU for all perfs, and the first would take all."""
    app = use.app
    perfs = app.mpi.ranks_per_host if app and app.mpi else app.pool.slots if app and app.pool else 1
    # Room for other apps too, unless each sample holds a copy of the stack.
    perfs += 0 if use.options.call_graph == "dwarf" else 6
    return 1 << max(1, 129 // perfs - 1).bit_length() - 1


COLLECTORS = [PerfRecord()]
