"""Taking over from a supervisor that was killed, from what its journal says."""

from __future__ import annotations

import os
import signal

from ..protocol import wire
from . import files, journal, loop, processes, scratch
from .collecting import blank_recording
from .launched import Launched
from .processing import key
from .unit import blank_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..protocol.causes import Reason
    from ..protocol.events import Over, ToolStarted
    from .loop import Steps
    from .site import Site


def recover(site: Site) -> Steps[None]:
    same_boot = site.scratch.about["boot"] == scratch.boot()
    reason: Reason = {"cause": "supervisor-killed" if same_boot else "rebooted"}
    units: dict[str, Over | None] = {}
    tools: dict[tuple[str, str, str], ToolStarted | None] = {}
    recordings = set()
    for event in journal.events(site.scratch.path):
        if event["e"] == "unit":
            units[event["unit"]] = None
        elif event["e"] == "exited":
            units[event["unit"]] = event
        elif event["e"] == "done":
            units.pop(event["unit"], None)
        elif event["e"] == "collector":
            tools[key(event)] = event
            recordings.discard(key(event))
        elif event["e"] == "recording":
            tools.setdefault(key(event), None)  # a sampler has no process
            recordings.add(key(event))
        elif event["e"] == "recorded":
            tools.pop(key(event), None)
        if same_boot and (event["e"] == "collector" or event["e"] == "enrolled") and event["start"]:
            site.children.census.enrol(event["pid"], 0, event["start"])
    if units:
        why = "its supervisor was killed" if same_boot else "the host was restarted"
        site.journal.add({"e": "problem", "text": f"the run was cut short: {why}."})
    stopping = (_stop(site, k, tools[k] if same_boot else None, k in recordings) for k in tools)
    yield from loop.together([site.loop.start(steps) for steps in stopping])
    yield from site.children.end(None)
    notes = site.scratch.path + "/unfinished"
    for name in files.names_in(notes):
        try:
            spec: Any = wire.decode(files.read_bytes(f"{notes}/{name}"))
        except ValueError:
            continue  # cut short as it was written, before anything ran
        yield from Launched(site, spec).tear_down()
    for name, exited in units.items():
        done: Over = {"e": "done", "unit": name, **blank_result()}  # type: ignore[typeddict-item]
        if exited:
            done = exited
            done["e"] = "done"
            del done["n"], done["t"]
        else:
            done["status"], done["reason"] = "lost", reason
        site.journal.add(done)


def _stop(
    site: Site, which: tuple[str, str, str], event: ToolStarted | None, has_begun: bool
) -> Steps[None]:
    process = processes.look_up(event["pid"]) if event else None
    result = blank_recording("orphaned")
    if event and process and process.start == event["start"] and not process.zombie:
        name, scripts = event["collector"], f"{site.scratch.data}/{event['unit']}"
        folder = scripts + ("/" + event["window"] if event["window"] else "")
        try:
            if "stop" in (event["spec"]["steps"] or ()):
                script, log = f"{scripts}/{name}.stop.sh", f"{folder}/{name}.log"
                yield from site.run_tool(script, event["env"], folder, log)
            else:
                os.killpg(process.pid, getattr(signal, "SIG" + event["spec"]["stop"]))
        except OSError:
            pass
        began = loop.now()
        yield from loop.poll(
            lambda: not process.is_alive() or site.hurry or loop.now() - began > site.wait,
            loop.FOREVER,
        )
        result["status"] = "hung" if process.is_alive() else "ok"
    if not has_begun:
        result["status"] = "unused"
    result["waited"] = site.wait
    unit, name, window = which
    site.journal.add(
        {"e": "recorded", "unit": unit, "collector": name, "window": window or None, **result}  # type: ignore[typeddict-item]
    )
