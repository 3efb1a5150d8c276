"""What perf's collectors share: finding it, and saying why it does not work."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from fleetprof.collectors.base import Collector, Probe, Unavailable, last_words

_OTHER_KERNELS = ("/usr/lib/linux-tools/*/perf", "/usr/lib/linux-tools-*/perf", "/usr/bin/perf_*")
_INSTALL = "Install linux-perf (Debian), linux-tools (Ubuntu) or perf, or set tools.perf."
TOO_OLD = r"unknown option|[Uu]nknown switch|expects a numerical|invalid option|unrecognized option"


def find_perf(host: Probe) -> tuple[str, list[str]]:
    """Its path, and notes on how it was found."""
    given = host.tools.get("perf")
    path = host.which(given, f"{given}/perf", f"{given}/bin/perf") if given else host.which("perf")
    path = path or (None if given else host.which(*_OTHER_KERNELS))
    if not path:
        raise Unavailable(
            f"tools.perf: {given} is not a program. Correct the path."
            if given
            else f"perf is not installed. {_INSTALL}"
        )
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
    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        paranoid = facts.get("sysctl.kernel.perf_event_paranoid")
        if re.search(r"mapping pages|perf_event_mlock_kb|failed to mmap", words):
            return (
                "perf may lock too little memory. Raise kernel.perf_event_mlock_kb or `ulimit -l`."
            )
        if re.search(r"Too many (open files|events)", words):
            return "perf ran out of file descriptors. Raise `ulimit -n`."
        if re.search(r"perf_event_paranoid|[Pp]ermission|not permitted|Access to perf", words):
            return (
                f"perf is not allowed to measure this: kernel.perf_event_paranoid is {paranoid}. "
                "Set sudo: true, or lower it: to 2 for your own apps, to 0 for whole hosts. "
                "A container also needs CAP_PERFMON."
            )
        if unknown := re.search(r"event syntax error: '(.*)'", words):
            return f"perf does not know the event {unknown[1]}. See `perf list`."
        return "perf failed: " + (
            last_words(words.partition("\n Usage:")[0]) or "it gave no reason."
        )


def without_control(render: Callable[..., str], **spec: Any) -> dict[str, Any]:
    """The fallback for a perf older than 5.9."""
    return {
        "when": TOO_OLD,
        "script": render(control=False),
        "spec": {"control": False, "armed": {"descriptor": "perf_event"}, **spec},
        "notes": ["this perf is too old for --control, so it cannot leave out a service's start."],
    }
