"""`py-spy`: the stacks of Python code."""

from collections.abc import Mapping
from typing import Any

from fleetprof.collectors import base
from fleetprof.collectors.base import Probe, Recorded, Render, Settings, Unavailable, Use, retry
from fleetprof.formats.folded import read_py_spy
from fleetprof.model.readings import Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.model import CollectorOptions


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
        # Otherwise py-spy pauses the process for each sample.
        return dict(
            use.options.model_dump(), path=path, nonblocking=bool(use.app and use.app.attach)
        )

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        return {
            **self.tool(settings),
            "mode": "per-window",
            "windows": settings["windows"],
            "late": r"/(lib)?python[\d.]*\w?(\.so[\d.]*)?( \(deleted\))?\n",
            "armed": {"by": "log", "text": "Sampling process"},
            "fallbacks": [retry("Failed to (find|get|open)")] * 5,  # Python is still starting
        }

    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        if "Permission" in words:
            return "py-spy may not read other processes. Set sudo: true, or tune ptrace_scope to 0."
        return super().diagnose(words, facts)

    def read(self, recorded: Recorded) -> Reading:
        reading = read_py_spy(recorded.folder, recorded.stacks, 1 / recorded.settings["rate"])
        reading.silent_when_idle = True
        return reading
