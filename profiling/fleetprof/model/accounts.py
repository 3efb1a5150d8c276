"""Which profile accounts for an execution's CPU time, where two saw it: Python's or the native."""

from collections.abc import Iterable

from fleetprof.model.readings import InInterpreter, Note, Reading
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import grouped

# Of an execution's CPU time, the share that is left in the interpreter's own frames may differ so
# much from another's. Each interpreter's first moments are, so a few tenths of a second say little.
_UNLIKE_SHARE, _UNLIKE_SECONDS, _NEGLIGIBLE_SHARE = 0.1, 0.4, 0.02
_UNLIKE = Note(
    "Python was not seen alike throughout the app, so its figures are of native functions",
    "choose py-spy on the page, or in `export --collector`, for what was seen.",
    tone="hint",
)
UNNAMED_PYTHON = "unnamed Python"  # the topic of the note that Python's functions lack seconds


def lacks_python(execution: Execution) -> bool:
    """Whether it goes by Python's functions, though much of their time has native names."""
    blends = (one for one in _readings([execution]) if one.interpreted and not one.is_repeat)
    return any(Note.of(note).topic == UNNAMED_PYTHON for one in blends for note in one.notes)


def settle_accounts(*runs: StoredRun) -> list[str]:
    """Go by native functions for the apps whose Python was not seen alike everywhere.

    Or else the interpreter would pass for what one host, round or run does and the others do not.
    Returns those apps.
    """
    every = (one for run in runs for one in run.executions if one.app)
    unlike = []
    for app, executions in grouped(every, lambda one: one.app or "").items():
        if not _are_alike(executions) and any(list(map(_go_native, executions))):
            unlike.append(app)
    return unlike


def _readings(executions: Iterable[Execution]) -> list[Reading]:
    return [capture.reading for one in executions for capture in one.captures]


def _are_alike(executions: list[Execution]) -> bool:
    blends = (one for one in _readings(executions) if one.profiles and not one.is_repeat)
    if len({one.interpreted for one in blends} - {None}) > 1:
        return False
    left = [one.in_interpreter for one in _readings(executions) if one.in_interpreter]
    least = min((one.share for one in left), default=0)
    return not any(_stands_out(one, least) for one in left if one.share)


def _stands_out(left: InInterpreter, least: float) -> bool:
    if not left.was_watched:
        return left.share > _NEGLIGIBLE_SHARE
    excess = left.share - least
    return excess > _UNLIKE_SHARE and excess * left.seconds / left.share > _UNLIKE_SECONDS


def _go_native(execution: Execution) -> bool:
    readings = _readings([execution])
    python = next((one for one in readings if one.interpreted and one.profiles), None)
    if python is None or not any(one.is_repeat for one in readings if one is not python):
        return False
    for reading in readings:
        reading.is_repeat = reading is python
    python.notes = [one for one in python.notes if Note.of(one).topic != UNNAMED_PYTHON]
    python.notes.append(_UNLIKE)
    return True
