"""`py-spy`: the stacks of Python code."""

import re
from collections.abc import Mapping
from typing import Any

from fleetprof.collectors import base
from fleetprof.collectors.base import Probe, Recorded, Render, Settings, Unavailable, Use
from fleetprof.formats.py_spy import Sampled, read_py_spy
from fleetprof.model.readings import Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.model import CollectorOptions

_INTERPRETER = r"/(lib)?python[0-9.]*[a-z]?(\.so[0-9.]*)?( \(deleted\))?"  # in /proc/PID/maps
_COMPLAINT = re.compile(r"Failed to profile python from process (\d+): (.*)")


class Options(CollectorOptions):
    scope = "app"

    rate: fields.Count = 100
    windows: fields.Filled | None = None  # the name of those to record; the outermost by default
    args: fields.Arguments = []


class PySpy(base.Collector):
    name = version_of = "py-spy"
    options = Options

    def check(self, use: Use, host: Probe) -> Settings:
        path = host.which(host.tools.get("py-spy", "py-spy"), "~/.local/bin/py-spy")
        if not path:
            raise Unavailable(
                "py-spy is not installed. Run `pip install py-spy`, or set tools.py-spy."
            )
        if not host.is_root and host.facts.get("sysctl.kernel.yama.ptrace_scope", "0") != "0":
            raise Unavailable(self.diagnose("Permission", host.facts))
        host.version("py-spy", host.run(path, "--version")[1].strip().removeprefix("py-spy ")[:60])
        # Otherwise py-spy pauses the process for each sample, which it cannot do beside strace.
        nonblocking = bool(use.app and (use.app.attach or use.app.strace is not None))
        found = {"path": path, "nonblocking": nonblocking, "interpreter": f"{_INTERPRETER}$"}
        return dict(use.options.model_dump(), **found)

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        return {
            **self.tool(settings),
            "mode": "per-window",
            "windows": settings["windows"],
            "late": _INTERPRETER + r"\n",
            "armed": {"by": "log", "text": "Sampling process|Waiting for another"},
        }

    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        # To follow subprocesses, it only warns of the cause, as it does of each shell.
        pids = words.partition("The interpreters are:")[2].split()
        cause = next((text for pid, text in _COMPLAINT.findall(words) if pid in pids), "")
        if "Permission" in words or re.search("executable name|Failed to open", cause):
            return "py-spy may not read other processes. Set sudo: true, or tune ptrace_scope to 0."
        if "Failed to suspend" in cause:
            return (
                "py-spy may not pause the app, as when a debugger holds it. "
                "Use `py-spy: {args: --nonblocking}`."
            )
        if cause:
            return f"py-spy cannot read this Python ({cause}). Try a newer py-spy."
        return super().diagnose(words.partition("The interpreters are:")[0], facts)

    def read(self, recorded: Recorded) -> Reading:
        flags = set(recorded.settings.get("args", ()))
        sampled: Sampled = "gil" if flags & {"-g", "--gil"} else "active"
        sampled = "idle" if flags & {"-i", "--idle"} else sampled
        seconds, is_format_1 = 1 / recorded.settings["rate"], "interpreter" not in recorded.settings
        return read_py_spy(recorded.folder, recorded.stacks, seconds, sampled, is_format_1)
