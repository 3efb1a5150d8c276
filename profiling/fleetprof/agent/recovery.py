"""Taking over from a supervisor that was killed, from what its journal says."""

from __future__ import annotations

import os
import signal

from ..protocol import wire
from . import files, journal, loop, processes, scratch
from .launched import Launched
from .processing import key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.wire import Message
    from .loop import Steps
    from .site import Site


def recover(site: Site) -> Steps[None]:
    same_boot = site.scratch.about.get("boot") == scratch.boot()
    cause = "its supervisor was killed" if same_boot else "the host was restarted"
    units: dict[str, Message] = {}
    collectors: dict[tuple[str, str, str], Message] = {}
    for event in journal.events(site.scratch.path):
        kind = event["e"]
        if kind in ("unit", "exited"):
            units[event["unit"]] = event
        elif kind == "done":
            units.pop(event["unit"], None)
        elif kind in ("collector", "recording"):
            collectors.setdefault(key(event), {}).update(event)
        elif kind == "recorded":
            collectors.pop(key(event), None)
        if same_boot and kind in ("collector", "enrolled") and event["start"]:
            site.children.census.enrol(event["pid"], 0, event["start"])
    if units:
        site.journal.add("problem", text=f"the run was cut short: {cause}.")
    yield from loop.together(
        [site.loop.start(_stop(site, event, same_boot)) for event in collectors.values()]
    )
    yield from site.children.end(None)
    notes = site.scratch.path + "/unfinished"
    for name in files.names_in(notes):
        try:
            unit = Launched(site, wire.decode(files.read_bytes(f"{notes}/{name}")))
        except ValueError:
            continue  # cut short as it was written, before anything ran
        yield from unit.tear_down()
    for name, event in units.items():
        known = {
            field: event[field] for field in ("status", "reason", "exit", "end") if field in event
        }
        site.journal.add("done", unit=name, **(known or {"status": "lost", "reason": cause}))


def _stop(site: Site, event: Message, same_boot: bool) -> Steps[None]:
    process = processes.look_up(event["pid"]) if same_boot and "pid" in event else None
    status = "orphaned"
    if process and process.start == event["start"] and not process.zombie:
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
        status = "hung" if process.is_alive() else "ok"
    site.journal.add(
        "recorded",
        unit=event["unit"],
        collector=event["collector"],
        window=event["window"],
        status=status if event["e"] == "recording" else "unused",
        waited=site.wait,
    )
