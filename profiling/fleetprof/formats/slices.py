"""The slices of a profile that its host had no room to merge."""

import tempfile
from pathlib import Path

from fleetprof.formats.stack_advice import Setup
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.names import Names
from fleetprof.model.profiles import StackTable
from fleetprof.model.readings import Note, Reading

_LIMIT_BYTES = 250 << 20


def read_slices(
    folder: Path, table: StackTable, setup: Setup, names: Names | None = None
) -> Reading:
    from fleetprof.agent.stacks.merge import salvage

    with tempfile.TemporaryDirectory() as scratch:
        stem = Path(scratch, folder.stem)
        try:
            salvage(str(folder), str(stem), _LIMIT_BYTES)
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            return Reading("damaged", [Note(f"{folder.name} is damaged.")])
        reading = read_stacks(stem, table, None, setup, names)
    reading.unfolded = ()
    return reading
