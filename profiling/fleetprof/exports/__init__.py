"""A run in the formats of other tools."""

from collections.abc import Callable
from pathlib import Path

from fleetprof.errors import UsageError, unwritable
from fleetprof.exports.choice import select as select
from fleetprof.exports.csv import write_csv
from fleetprof.exports.folded import write_stacks
from fleetprof.exports.perfetto import write_perfetto
from fleetprof.exports.pprof import write_pprof
from fleetprof.exports.speedscope import write_speedscope
from fleetprof.model.selection import Selection
from fleetprof.store.gaps import caveats

# Each writes the selection to the path, and returns notes on what it left out.
WRITERS: dict[str, Callable[[Selection, Path], list[str]]] = {
    "folded": write_stacks,
    "speedscope": write_speedscope,
    "pprof": write_pprof,
    "perfetto": write_perfetto,
    "csv": write_csv,
}


def export(selection: Selection, format: str, path: Path) -> list[str]:
    if selection.collector and format in ("perfetto", "csv"):
        raise UsageError(f"--collector: chooses a profile, so it does not apply to {format}.")
    if selection.kind != "cpu" and format == "csv":
        raise UsageError("--kind: does not apply to csv, which has every table, `waits` too.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return [*caveats(selection), *WRITERS[format](selection, path)]
    except BrokenPipeError:
        raise
    except OSError as error:
        raise unwritable(path, error, "--to") from None
