"""`fleetprof.load`: a stored run, for a script or a notebook."""

import atexit
import contextlib
import json
import os
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from fleetprof.errors import UsageError
from fleetprof.model.run import StoredRun
from fleetprof.project import runs_folder
from fleetprof.store.fresh_tables import fresh_tables
from fleetprof.store.load import load_run
from fleetprof.store.log import log_path
from fleetprof.store.manifest import FORMAT, read_header
from fleetprof.store.query import Tables
from fleetprof.store.runs import find_run
from fleetprof.store.tables import connect

# A relation is read lazily, and may outlive its `Stored`. So its files and connection must too.
_until_exit = contextlib.ExitStack()
atexit.register(_until_exit.close)
_database = cache(connect)  # one for all runs, since each has a thread for every core


class Stored:
    """A run that `load` has opened."""

    def __init__(self, id: str, folder: Path, summary: dict[str, Any], tables: Tables) -> None:
        self.id, self.folder, self.summary, self._tables = id, folder, summary, tables

    def __repr__(self) -> str:
        return f"<fleetprof run {self.id}: {self.summary['status']}, in {self.folder}>"

    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        """The rows of a query, over the same tables as `fleetprof query`."""
        database, rows = self._tables.answer(query, "sql")
        if rows is None:
            return database.sql("SELECT NULL AS nothing WHERE false")
        for text in self._tables.blended(query, rows.columns):
            warnings.warn(text, stacklevel=2)
        return rows


def load(
    run: str | os.PathLike[str] = "latest", out: str | os.PathLike[str] | None = None
) -> Stored:
    """Open a run by its id, tag, commit or folder. Nothing is written to that folder.

    What its data lacks is said in warnings.
    """
    if not isinstance(run, str | os.PathLike):
        raise UsageError(f"load: {run!r} names no run. Give an id, a tag or a folder, as text.")
    name = run if isinstance(run, str) else Path(run)
    folder = find_run(runs_folder(out).expanduser(), name).resolve()
    id, read = read_header(folder)["id"], cache(load_run)
    try:
        source = fresh_tables(folder, _until_exit, read, may_write=False)
        summary = (source == folder and _stored_summary(folder)) or _summary(read(folder))
    except OSError as error:
        where = error.filename or folder
        raise UsageError(f"{where} cannot be read: {error.strerror}. Ask its owner.") from None
    tables = Tables([source], _cursor)
    for text in tables.caveats():
        warnings.warn(text, stacklevel=2)
    return Stored(id, folder, summary | {"folder": str(folder)}, tables)


def _cursor() -> duckdb.DuckDBPyConnection:
    cursor = _until_exit.enter_context(_database().cursor())
    cursor.execute("SET enable_progress_bar = false")
    return cursor


def _stored_summary(folder: Path) -> dict[str, Any] | None:
    """None if it is missing, damaged, or older than what the run has recorded."""
    path, log = folder / "summary.json", log_path(folder)
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        summary: dict[str, Any] = json.loads(path.read_bytes())
        is_behind = log.exists() and log.stat().st_mtime > path.stat().st_mtime
        is_current = summary["format"] == FORMAT and summary["status"] != "running"
        if (is_current and not is_behind) or not (folder / "hosts").exists():
            return summary
    return None


def _summary(run: StoredRun) -> dict[str, Any]:
    from fleetprof.report.publish import judge  # slow to import, and seldom needed

    summary: dict[str, Any] = json.loads(json.dumps(judge(run).summary))  # as the file has it
    return summary
