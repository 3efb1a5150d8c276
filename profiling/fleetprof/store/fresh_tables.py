"""Tables that agree with a run's raw files, also where its own are missing, stale or damaged."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from fleetprof.errors import FleetprofError
from fleetprof.model.run import StoredRun
from fleetprof.store.log import has_controller
from fleetprof.store.manifest import MANIFEST
from fleetprof.store.outcome import has_gaps
from fleetprof.store.tables import are_current, has_tables, write_tables


def _load_run(folder: Path) -> StoredRun:
    from fleetprof.store.load import load_run  # slow to import, and seldom needed

    return load_run(folder)


def fresh_tables(
    folder: Path,
    scratch: contextlib.ExitStack,
    load: Callable[[Path], StoredRun] = _load_run,
    may_write: bool = True,
) -> Path:
    """The run's folder, or else a stand-in that lasts as long as `scratch`."""
    # Where the raw files were left out of a copy, the tables are all that there is.
    if are_current(folder) or (has_tables(folder) and not (folder / "hosts").exists()):
        return folder
    run = load(folder)
    # Ours must replace neither a controller's, nor any from before the raw files were damaged.
    if may_write and not has_controller(folder) and not (has_tables(folder) and has_gaps(run)):
        with contextlib.suppress(FleetprofError):  # it may be read-only
            write_tables(run)
            return folder
    try:
        stand_in = Path(scratch.enter_context(tempfile.TemporaryDirectory(prefix="fleetprof-")))
        for name in (MANIFEST, "summary.json"):
            os.symlink((folder / name).absolute(), stand_in / name)
    except OSError as error:
        raise FleetprofError(
            f"{folder}: its tables need a temporary folder: {error}. Set $TMPDIR to one with room."
        ) from None
    write_tables(run, stand_in)
    return stand_in
