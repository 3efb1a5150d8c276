"""What perf's collectors share: finding it, and saying why it does not work."""

import re
from collections.abc import Mapping
from typing import Any

from fleetprof.collectors.base import Collector, Probe, Render, Settings, Unavailable, retry
from fleetprof.model.readings import Note
from fleetprof.protocol.workloads import Fallback, ToolSpec
from fleetprof.text import last_words

_OTHER_KERNELS = ("/usr/lib/linux-tools/*/perf", "/usr/lib/linux-tools-*/perf", "/usr/bin/perf_*")
# Software events, the TSC and tracepoints; not `cycles:u`.
_FREE = re.compile(
    r"((cpu|task)-clock|([a-z]+-)?faults|cs|context-switches|(cpu-)?migrations|\w+_time)(:\w+)?"
    r"|msr/.*|\w+:(?![ukhpGHIDSWe]+$).+"
)
_INSTALL = "Install linux-perf (Debian), linux-tools (Ubuntu) or perf, or set tools.perf."
_PARANOID = "sysctl.kernel.perf_event_paranoid"
# --user-callchains is tried only after a refusal, and an old perf does not know it.
_REFUSED = r"perf_event_paranoid|[Pp]ermission|not permitted|Access to perf|option .user-callchains"
# Before --control, the value of -D was unsigned, and that is what such a perf complains of first.
TOO_OLD = (
    r"unknown option|[Uu]nknown switch|expects an? (unsigned )?numerical"
    r"|invalid option|unrecognized option"
)
_TARGET_GONE = "No such process|Problems finding threads"
_NO_CONTROL = (
    "this perf is too old for --control, so it also records a service's start, "
    "and a window's counts are estimates."
)


def needs_counter(event: str) -> bool:
    """Whether an event, or a group of them, takes one of the CPU's few counters."""
    members = event.partition("}")[0].lstrip("{").split(",") if event[0] == "{" else [event]
    return not all(map(_FREE.fullmatch, members))


def find_perf(host: Probe) -> tuple[str, list[str]]:
    """Its path, and notes on how it was found."""
    if given := host.tools.get("perf"):
        path = host.which(given, f"{given}/perf", f"{given}/bin/perf")
        problem = f"tools.perf: {given} is not a program. Correct the path."
    else:
        path = host.which("perf") or host.which(*_OTHER_KERNELS)
        problem = f"perf is not installed. {_INSTALL}"
    if not path:
        raise Unavailable(problem)
    code, words = host.run(path, "--version")
    notes = []
    if code != 0 and re.search(r"not found for kernel|is not installed|exec: .*not found", words):
        kernel = host.facts.get("kernel")
        other = None if given else host.which(*_OTHER_KERNELS)
        code, words = host.run(other, "--version") if other else (1, "")
        if not other or code != 0:
            raise Unavailable(
                f"perf is a wrapper with no binary for kernel {kernel}. "
                f"Install linux-tools-{kernel}, or set tools.perf."
            )
        path, notes = other, [f"perf has no binary for kernel {kernel}, so {other} is used."]
    if code != 0:
        raise Unavailable(f"{path} does not run: {last_words(words)} {_INSTALL}")
    host.version("perf", words.strip().removeprefix("perf version ")[:60])
    return path, notes


class PerfCollector(Collector):
    version_of = "perf"
    host_notes: tuple[str, ...] = (_NO_CONTROL,)

    def perf_tool(self, settings: Settings, render: Render, *fallbacks: Fallback) -> ToolSpec:
        """A perf that is armed by `--control`, which those older than 5.9 lack."""
        without_control: Fallback = {
            **retry(TOO_OLD),
            "script": render(control=False),
            "armed": {"by": "descriptor", "text": "perf_event"},
            "notes": [_NO_CONTROL],
        }
        return {
            **self.tool(settings),
            "armed": {"by": "control", "text": ""},
            "fallbacks": [without_control, *fallbacks, retry(_TARGET_GONE)],
        }

    def last_words(self, words: str) -> str:
        return last_words(re.sub(r"(?m)^Events (en|dis)abled$", "", words))

    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        if re.search(r"mapping pages|failed to mmap", words):
            return (
                "perf may lock too little memory. Raise kernel.perf_event_mlock_kb or `ulimit -l`."
            )
        if re.search(r"Too many (open files|events)|[Tt]oo many open", words):
            return "perf ran out of file descriptors. Raise `ulimit -n`."
        if re.search(_REFUSED, words):
            said = re.search(r"perf_event_paranoid setting is (-?\d+)", words)
            return Note.quiet(_not_allowed(said[1] if said else facts.get(_PARANOID, "")))
        if unknown := re.search(r"event syntax error: '(.*)'", words):
            return f"perf does not know the event {unknown[1]}. See `perf list`."
        last = self.last_words(words.partition("\n Usage:")[0])
        return f"perf failed: {last or 'it gave no reason.'}"


def _not_allowed(paranoid: str) -> str:
    level = int(paranoid) if re.fullmatch(r"-?\d+", paranoid) else 0
    if level > 2:
        return (
            f"kernel.perf_event_paranoid is {level}, which keeps perf from all but root. "
            "Set sudo: true, or lower it to 2."
        )
    hosts = f"whole hosts need kernel.perf_event_paranoid 0 (it is {level}), " if level > 0 else ""
    return (
        f"perf is not allowed to measure this: {hosts}other users' processes need root, "
        "and a container needs CAP_PERFMON. Set sudo: true."
    )
