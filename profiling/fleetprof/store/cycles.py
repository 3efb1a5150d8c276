"""Telling a profile of cycles in seconds, by the CPU time that another collector measured.

perf steers the period of such samples by wall time, and may give their counter to another event
for a while. So their number says little, and only the shares within a profile are about right.
"""

from dataclasses import replace

from fleetprof.formats.stack_notes import NO_SECONDS
from fleetprof.model.readings import Note
from fleetprof.model.run import Execution
from fleetprof.store.totals import total

_SECONDS_IN = {"task-clock": 1e-3, "task-clock:u": 1e-3, "app.cpu_time": 1.0}  # the best first


def tell_in_seconds(execution: Execution) -> None:
    # A whole host's task-clock runs while it is idle too.
    for capture in execution.captures if execution.app else ():
        reading = capture.reading
        if NO_SECONDS not in reading.notes or reading.status != "ok" or capture.window:
            continue
        # Cycles of user mode alone do not cover all CPU time.
        whole = [p for p in reading.profiles if p.kind == "cpu" and not p.modes and p.weight.any()]
        if whole and (seconds := _measured(execution)):
            scaled = replace(whole[0], seconds_per_weight=seconds / float(whole[0].weight.sum()))
            reading.profiles[reading.profiles.index(whole[0])] = scaled
            reading.notes[reading.notes.index(NO_SECONDS)] = Note(
                "Its seconds are estimates: the measured CPU time, shared out by cycles",
                "leave out `event` to sample CPU time itself.",
            )


def _measured(execution: Execution) -> float | None:
    sound = (
        one.reading
        for one in execution.captures
        if one.reading.status == "ok" and not (one.reading.gave_way or one.reading.lacks_processes)
    )
    clocks = {one.name: one for each in sound for one in each.series if one.name in _SECONDS_IN}
    for name, unit in _SECONDS_IN.items():
        if name in clocks and (amount := total(clocks[name])):
            return amount * unit
    return None
