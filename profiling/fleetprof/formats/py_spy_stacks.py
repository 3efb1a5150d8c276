"""What a host makes of py-spy's traces: stacks in CPU time, and a report on how it went."""

import json
from pathlib import Path

from fleetprof.formats.py_spy import unread_samples
from fleetprof.formats.slices import read_slices
from fleetprof.formats.stack_advice import Setup
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.profiles import StackTable
from fleetprof.model.readings import Note, Reading
from fleetprof.protocol import SLICES
from fleetprof.protocol.check import Malformed, checked
from fleetprof.protocol.onhost import SpyReport
from fleetprof.text import count

_LARGEST_REPORT = 1 << 16


def read_spied(stem: Path, table: StackTable) -> tuple[Reading, str | None]:
    """Also why an interpreter could not be recorded, in the host's words."""
    setup, slices, report = Setup(engine="builtin"), Path(f"{stem}{SLICES}"), _report(stem)
    if slices.is_dir() and not Path(f"{stem}.stacks").exists():
        reading = read_slices(slices, table, setup)
    else:
        reading = read_stacks(stem, table, None, setup)
    failure = report.get("failure")
    if reading.status == "empty":
        reading.notes = [] if failure else ["Python ended before py-spy had a sample."]
        reading.status, reading.unfolded = "failed" if failure else "empty", ()
    reading.notes += unread_samples(report["read"], report["unread"], None)
    if report["lost"]:
        problem = f"py-spy was killed {count(report['lost'], 'time')}, and lost up to 10 s each."
        reading.notes.append(Note(problem, topic="killed"))
    reading.interpreted = "gil" if report["by_gil"] else "threads"
    reading.silent_when_idle = True
    return reading, failure


def _report(stem: Path) -> SpyReport:
    try:
        with Path(f"{stem}.json").open("rb") as file:
            return checked(SpyReport, json.loads(file.read(_LARGEST_REPORT)))
    except (OSError, ValueError, RecursionError, Malformed):
        # The cautious reading, which takes the least from the native profile.
        return {"by_gil": True, "read": 0, "unread": 0, "lost": 0}
