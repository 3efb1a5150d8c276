"""`py-spy`: the stacks of Python code."""

import functools
import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetprof.collectors import base
from fleetprof.collectors.base import Probe, Program, Recorded, Render, Settings, Unavailable, Use
from fleetprof.collectors.commands import texts_of
from fleetprof.formats.py_spy import Sampled, read_py_spy
from fleetprof.formats.py_spy_gil import with_held
from fleetprof.formats.py_spy_stacks import read_spied
from fleetprof.model.native_names import PYTHON_BINARY
from fleetprof.model.readings import Note, Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.model import App, CollectorOptions

_INTERPRETER = rf"/{PYTHON_BINARY}( \(deleted\))?"  # in /proc/PID/maps
_BINARY = rf"/({PYTHON_BINARY})(?: \(deleted\))?\n"
_RUNS_PYTHON = re.compile(
    r"\.py\b|\bpython[\d.]* +(-\w+ +)*-m\b|\b(pytest|[gu]\w*corn|torchrun)\b|\A#!.*\bpython"
)
_COMPLAINT = re.compile(r"Failed to profile python from process (\d+): (.*)")
_KEPT_OUT = "py-spy may not read other processes. Set sudo: true, or tune ptrace_scope to 0."
_MISSING = "py-spy is not installed. Run `pip install py-spy`, or set tools.py-spy."
# The CPU seconds after which an app's Python is worth py-spy, where it was foreseen or not.
_SOON, _LATER = 0.02, 0.15


class Options(CollectorOptions):
    scope = "app"

    rate: fields.Count = 100
    # Any other thread may be one that has woken and waits for a core, on the line where it slept.
    gil_only: bool = True
    pause: bool = False  # the app, for each sample
    windows: fields.Filled | None = None  # the name of those to record; the outermost by default
    args: fields.Arguments = []


class PySpy(base.Collector):
    name = version_of = "py-spy"
    options = Options
    is_default = is_on_demand = True

    def check(self, use: Use, host: Probe) -> Settings:
        options, spare = use.options, _spare(host.facts)
        is_scripted = bool(use.own_templates or options.args or options.windows)
        is_scripted &= use.is_named
        scope = host.facts.get("sysctl.kernel.yama.ptrace_scope", "0")
        is_kept_out = not host.is_root and scope != "0"
        if is_kept_out and use.is_named:
            raise Unavailable(_KEPT_OUT)
        is_foreseen = not is_kept_out and (use.is_named or _is_python(use.app))
        # The agent looks for it by itself, so a run without Python asks the host nothing.
        path = self._find(host) if is_foreseen else None
        if use.is_named and not path and (not spare or self.name in host.tools):
            raise Unavailable(_MISSING)
        travels = bool(spare) and not (path or is_kept_out or self.name in host.tools)
        if travels and is_foreseen and spare:
            host.version(self.name, spare[1])
        needs_pause = options.pause or bool({"-n", "--native"} & set(options.args))
        return {
            **options.model_dump(),
            "path": path or host.tools.get(self.name),
            "nonblocking": not needs_pause,
            "interpreter": f"{_INTERPRETER}$",
            "is_gil_chosen": bool({"-g", "--gil", "-i", "--idle"} & set(options.args)),
            "is_scripted": is_scripted,
            "is_foreseen": is_foreseen,
            "is_kept_out": is_kept_out,
            "is_rate_chosen": "rate" in options.model_fields_set,
            "travels": travels,
        }

    def _find(self, host: Probe) -> str | None:
        """The host's own, unless the controller has a newer."""
        given, spare = host.tools.get(self.name), _spare(host.facts)
        path = host.which(*([given] if given else [self.name, "~/.local/bin/py-spy"]))
        if not path:
            return None
        version = host.run(path, "--version")[1].strip().removeprefix("py-spy ")[:60]
        if spare and not given and _numbers(version) < _numbers(spare[1]):
            return None
        host.version(self.name, version)
        return path

    def program(self, settings: Settings) -> Program | None:
        packaged = _packaged() if settings["travels"] else None
        return Program(packaged[0], settings["is_foreseen"]) if packaged else None

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        if settings["is_scripted"]:
            return {
                **self.tool(settings),
                "mode": "per-window",
                "windows": settings["windows"],
                "late": _INTERPRETER + r"\n",
                "armed": {"by": "log", "text": "Sampling process|Waiting for another"},
            }
        packaged = _packaged() if settings["travels"] else None
        return {
            "kind": "interpreters",
            "name": self.name,
            "required": False,
            "binary": _BINARY,
            "least_cpu": _SOON if settings["is_foreseen"] else _LATER,
            "path": settings["path"],
            "spare": _numbers(packaged[1]) if packaged else None,
            "rate": settings["rate"],
            "is_rate_chosen": settings["is_rate_chosen"],
            "pauses": settings["pause"],
            "by_gil": settings["gil_only"],
        }

    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        # To follow subprocesses, it only warns of the cause, as it does of each shell.
        pids = words.partition("The interpreters are:")[2].split()
        cause = next((text for pid, text in _COMPLAINT.findall(words) if pid in pids), "")
        words = words.partition("The interpreters are:")[0]
        return _explained(words, cause) or super().diagnose(words, facts)

    def read(self, recorded: Recorded) -> Reading:
        settings = recorded.settings
        if not settings.get("is_scripted", True):
            reading, failure = read_spied(recorded.folder / self.name, recorded.stacks)
            if failure:
                why = _KEPT_OUT if settings["is_kept_out"] else _why_not(failure, settings)
                problem, _, remedy = why.rpartition(". ")
                remedy = remedy[:1].lower() + remedy[1:]
                reading.notes.insert(0, Note(problem or why, remedy if problem else None))
            return with_held(reading, recorded.folder / self.name)
        flags = set(settings.get("args", ()))
        sampled: Sampled = "gil" if flags & {"-g", "--gil"} else "active"
        sampled = "idle" if flags & {"-i", "--idle"} else sampled
        seconds, is_format_1 = 1 / settings["rate"], "interpreter" not in settings
        reading = read_py_spy(recorded.folder, recorded.stacks, seconds, sampled, is_format_1)
        reading.interpreted = None if is_format_1 else "untimed"
        return reading


def _explained(words: str, cause: str) -> str | None:
    if "Permission" in words or re.search("executable name|Failed to open", cause):
        return _KEPT_OUT
    if "Failed to suspend" in cause:
        return "py-spy may not pause the app, as when a debugger holds it. Leave out `pause`."
    return f"py-spy cannot read this Python ({cause}). Try a newer py-spy." if cause else None


def _why_not(failure: str, settings: Settings) -> str:
    if failure == "missing" and settings["travels"]:
        return "py-spy did not reach the host in time. Name it in `collect`, or install it there."
    if failure == "missing":
        return _MISSING
    if failure.startswith("cannot be run") and settings["path"]:
        return f"py-spy {failure.rstrip('.')}. Mend tools.py-spy."
    if failure.startswith("cannot be run"):
        return "py-spy cannot be run from the workdir. Set one that is not noexec, or tools.py-spy."
    return _explained(failure, failure.partition("\n")[0].removeprefix("Error: ")[:200]) or failure


def _is_python(app: App | None) -> bool:
    """Whether that is plain from its command and scripts. `python3 -c` is as often a helper."""
    return bool(app and any(map(_RUNS_PYTHON.search, texts_of(app))))


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d{1,9}", version)[:3]))


def _spare(facts: Mapping[str, Any]) -> tuple[Path, str] | None:
    return _packaged() if facts.get("arch") == platform.machine() else None


@functools.cache
def _packaged() -> tuple[Path, str] | None:
    """The program in the controller's wheel, and its version."""
    from importlib import metadata

    try:
        package = metadata.distribution("py-spy")
    except metadata.PackageNotFoundError:
        return None
    paths = (Path(str(file.locate())) for file in package.files or () if file.name == "py-spy")
    path = next((one for one in paths if os.access(one, os.R_OK | os.X_OK)), None)
    return (path.resolve(), package.version) if path and platform.system() == "Linux" else None
