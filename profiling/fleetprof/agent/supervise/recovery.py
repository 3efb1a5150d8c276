"""Taking over from a supervisor that was killed, from what its journal says.

An earlier release may have written that, so only keys that every version has may be read here.
"""

import os
import signal
from contextlib import suppress
from functools import partial

from fleetprof.agent import files, loop
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.pulse import Pulse
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.sandbox import UNFINISHED, Sandbox
from fleetprof.agent.tools.progress import while_working
from fleetprof.agent.tools.runner import identity, key_of
from fleetprof.agent.tools.stopping import signal_tool
from fleetprof.protocol import blanks
from fleetprof.protocol.causes import Due, Reason
from fleetprof.protocol.events import Over, Recorded, ToolStarted

_SLICE_SECONDS = 10


def recover(host: HostContext, pulse: Pulse) -> loop.Steps[None]:
    same_boot = host.scratch.is_of_this_boot()
    reason: Reason = {"cause": "supervisor-killed" if same_boot else "rebooted"}
    if pulse.was_stuck:
        reason = {"cause": "supervisor-stuck"}
    units: dict[str, Over] = {}  # these two hold the events that the journal still lacks
    recordings: dict[object, Recorded] = {}
    tools: dict[object, ToolStarted] = {}
    writers: set[tuple[int, int | None]] = set()
    for event in host.journal.events():
        if event["e"] == "unit":
            units[event["unit"]] = blanks.done(event["unit"], "lost", reason)
        elif event["e"] == "exited":
            units[event["unit"]] = {**event, "e": "done"}
        elif event["e"] == "done":
            units.pop(event["unit"], None)
        elif event["e"] == "collector" or event["e"] == "recording":
            recordings[identity(event)] = result = blanks.recorded(key_of(event))
            result["status"] = "orphaned" if event["e"] == "recording" else "unused"
        elif event["e"] == "recorded":
            recordings.pop(identity(event), None)
        writer = event.get("slices") if event["e"] == "recording" else None
        if same_boot and writer:
            writers.add((writer["pid"], writer["start"]))
        if same_boot and (event["e"] == "collector" or event["e"] == "enrolled") and event["start"]:
            host.census.enrol(event["pid"], 0, event["start"])
            if event["e"] == "collector":
                tools[identity(event)] = event
    if units:
        why = "its supervisor was killed" if same_boot else "the host was restarted"
        why = "its supervisor stopped answering" if pulse.was_stuck else why
        host.journal.add({"e": "problem", "text": f"the run was cut short: {why}."})
        if pulse.missed:
            _enforce(pulse.missed, host, units)
    yield from host.loop.run_all(
        _stop(host, tools[key], result) for key, result in recordings.items() if key in tools
    )
    yield from _await_last_slices(writers)
    for result in recordings.values():
        host.journal.add(result)
    yield from host.children.end(None)
    yield from host.output.close()
    notes = f"{host.scratch.path}/{UNFINISHED}"
    for name in files.names_in(notes):
        spec = files.read_record(f"{notes}/{name}")
        if spec:  # else it was cut short as it was written, before anything ran
            done = units.get(spec["id"]) or blanks.done(spec["id"])
            yield from Sandbox(host, spec).tear_down(done)
    for done in units.values():
        host.journal.add(done)


def _await_last_slices(writers: set[tuple[int, int | None]]) -> loop.Steps[None]:
    """They end by themselves, now that their input has."""
    found = procfs.look_up_all(pid for pid, _ in writers)
    living = [one for one in found if (one.pid, one.start) in writers]
    for one in living:
        with suppress(OSError):
            os.kill(one.pid, signal.SIGCONT)
    yield from loop.poll(lambda: not any(one.is_alive() for one in living), _SLICE_SECONDS)


def _enforce(due: Due, host: HostContext, units: dict[str, Over]) -> None:
    """Give the outcome that the stuck supervisor should have given."""
    if due["unit"] is None:
        host.journal.add({"e": "ending", "status": due["status"], "reason": due["reason"]})
    for name, done in units.items():
        if due["unit"] in (None, name) and done["status"] == "lost":
            done.update({"status": due["status"], "reason": due["reason"]})


def _stop(host: HostContext, tool: ToolStarted, result: Recorded) -> loop.Steps[None]:
    process, runner, patience = procfs.look_up(tool["pid"]), host.tools, host.patience
    if not process or process.start != tool["start"] or process.zombie:
        return
    steps = tool["spec"]["steps"] or ()
    obeys = "fold" in steps or "stream" in steps  # only then is its progress more than recording on
    with suppress(OSError):
        if "stop" in steps:
            obeys = (yield from runner.run(tool, ".stop.sh", tool["env"])) == 0
        else:
            to_group = partial(os.killpg, process.pid)
            yield from signal_tool(process.pid, tool["spec"]["stop"], to_group, host.loop)
    began = loop.now()
    yield from loop.poll(
        lambda: not process.is_alive() or patience.hurry or loop.now() - began > patience.seconds,
        loop.FOREVER,
    )
    if obeys and process.is_alive():
        tree = partial(procfs.with_descendants, process.pid)
        yield from while_working(lambda: not process.is_alive(), tree, runner.log(tool), patience)
    if result["status"] == "orphaned":
        result["status"] = "hung" if process.is_alive() else "ok"
        result["waited"] = patience.seconds
