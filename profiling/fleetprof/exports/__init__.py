"""A run in the formats of other tools."""

from collections.abc import Callable, Collection
from pathlib import Path

from fleetprof.errors import UsageError, unwritable
from fleetprof.exports.csv import write_csv
from fleetprof.exports.folded import write_stacks
from fleetprof.exports.perfetto import write_perfetto
from fleetprof.exports.pprof import write_pprof
from fleetprof.exports.speedscope import write_speedscope
from fleetprof.model.run import StoredRun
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


def select(
    run: StoredRun, host: str = "", app: str = "", window: str = "", collector: str = ""
) -> Selection:
    windows = {one.id: one for one in run.windows}
    _must_have("host", host, run.hosts)
    _must_have("app", app, run.apps)
    _must_have("window", window, windows)
    return Selection(
        run, host or None, app or None, windows.get(window), collector=collector or None
    )


def _must_have(noun: str, name: str, names: Collection[str]) -> None:
    if name and name not in names:
        listed = ", ".join(list(names)[:12]) + (", ..." if len(names) > 12 else "")
        raise UsageError(f'--{noun}: the run has no {noun} "{name}". It has {listed or "none"}.')


def export(selection: Selection, format: str, path: Path) -> list[str]:
    if selection.collector and format in ("perfetto", "csv"):
        raise UsageError(f"--collector: chooses a profile, so it does not apply to {format}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return [*caveats(selection), *WRITERS[format](selection, path)]
    except BrokenPipeError:
        raise
    except OSError as error:
        raise unwritable(path, error, "--to") from None
