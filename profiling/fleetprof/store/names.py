"""The names that a run's folder keeps, and notes on those that it lacks."""

from pathlib import Path

from fleetprof.model.names import Names
from fleetprof.model.run import StoredRun


def read_names(folder: Path) -> Names:
    return Names()


def note_names(run: StoredRun) -> None:
    pass
