"""The Parquet tables of a run: writing them, and telling whether they are up to date."""

import contextlib
import ctypes
import gc
import glob
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import duckdb

from fleetprof import __version__
from fleetprof.errors import FleetprofError
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection
from fleetprof.store.gaps import caveats
from fleetprof.store.log import log_path
from fleetprof.store.table_rows import Points, Row, Rows, StackRows, metric_rows
from fleetprof.store.table_waits import WaitRows

TABLES = ("series", "stacks", "waits", "scalars", "events")

_LAYOUT = 6  # raised whenever a release's tables come to hold more
_MANY_EXECUTIONS = 10_000
_MANY_ROWS = 100_000
_FORMAT = "FORMAT parquet, ROW_GROUP_SIZE 16384"  # a group is held in memory
_WHERE = {"host": "TEXT", "app": "TEXT", "window": "TEXT"}
_PLACE = _WHERE | {"collector": "TEXT", "rank": "INTEGER", "task": "TEXT"}
_COLUMNS = {
    "series": _PLACE | {"metric": "TEXT", "unit": "TEXT", "device": "TEXT", "line": "INTEGER"},
    "window_names": {"number": "INTEGER", "window": "TEXT"},
    "buckets": _PLACE
    | {"event": "TEXT", "scale": "DOUBLE", "counted": "BOOLEAN"}
    | {"bucket": "INTEGER[]", "time": "DOUBLE[]", "window": "TEXT[]"},
    "stack_names": {"id": "INTEGER[]", "stack": "TEXT[]"},
    "leaves": {"leaf": "INTEGER[]", "function": "TEXT[]", "module": "TEXT[]"}
    | {"file": "TEXT[]", "line": "INTEGER[]"},
    "owners": {"owner": "INTEGER", "process": "TEXT", "pid": "BIGINT", "thread": "TEXT"},
    "scalars": _PLACE
    | {"metric": "TEXT[]", "value": "DOUBLE[]", "unit": "TEXT[]"}
    | {"device": "TEXT[]", "quality": "TEXT[]"},
    "events": _WHERE | {"time": "DOUBLE", "name": "TEXT", "detail": "JSON"},
    "waiters": _PLACE
    | {"waiter": "INTEGER[]", "process": "TEXT[]", "pid": "BIGINT[]", "thread": "TEXT[]"},
    "reasons": {"reason": "INTEGER", "cause": "TEXT", "target": "TEXT"},
    "wait_windows": {"number": "INTEGER", "window": "TEXT"},
    "wait_stacks": {"id": "INTEGER", "stack": "TEXT", "function": "TEXT"},
}
_WAITS = (
    {"run": "TEXT"}
    | _WHERE
    | {"time": "DOUBLE", "process": "TEXT", "pid": "BIGINT", "thread": "TEXT"}
    | {"cause": "TEXT", "target": "TEXT", "stack": "TEXT", "function": "TEXT"}
    | {"seconds": "DOUBLE", "rank": "INTEGER", "task": "TEXT"}
)
NO_WAITS = "SELECT {} WHERE false".format(
    ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in _WAITS.items())
)
_FIRST = '{run} AS run, host, app, collector, "window"'
_VALUE = "CASE WHEN isfinite(value) THEN value END AS value"
_SELECT = {
    "series": f"""SELECT {_FIRST}, time, metric, {_VALUE}, unit, rank, task, device
        FROM points
        JOIN (SELECT * EXCLUDE ("window") FROM {{series}}) USING (line)
        JOIN {{window_names}} USING (number) {{order}}""",
    "stacks": f"""SELECT {_FIRST}, time, stack, function, event,
            CASE WHEN counted THEN samples::BIGINT END AS samples, weight::DOUBLE AS weight,
            weight * scale AS seconds, rank, task, module, file, line, process, pid, thread
        FROM sampled
        JOIN (SELECT * EXCLUDE (bucket, time, "window"),
                  unnest(bucket) AS bucket, unnest(time) AS time, unnest("window") AS "window"
              FROM {{buckets}}) USING (bucket)
        JOIN (SELECT unnest(id) AS id, unnest(stack) AS stack FROM {{stack_names}}) USING (id)
        JOIN (SELECT unnest(leaf) AS leaf, unnest(function) AS function, unnest(module) AS module,
                  unnest(file) AS file, unnest(line) AS line
              FROM {{leaves}}) USING (leaf)
        JOIN {{owners}} USING (owner)""",
    "waits": """SELECT {run} AS run, host, app, "window", time, process, pid, thread,
            cause, target, stack, function, seconds, rank, task
        FROM waited
        JOIN (SELECT host, app, rank, task, unnest(waiter) AS waiter, unnest(process) AS process,
                  unnest(pid) AS pid, unnest(thread) AS thread
              FROM {waiters}) USING (waiter)
        JOIN {reasons} USING (reason)
        JOIN {wait_windows} USING (number)
        JOIN {wait_stacks} USING (id)""",
    "scalars": f"""SELECT {_FIRST}, metric, {_VALUE}, unit, rank, task, device, quality
        FROM (SELECT * EXCLUDE (metric, value, unit, device, quality),
                  unnest(device) AS device, unnest(quality) AS quality,
                  unnest(metric) AS metric, unnest(value) AS value, unnest(unit) AS unit
              FROM {{scalars}})""",
    "events": "SELECT {run} AS run, * FROM {events}",
}
_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":"), default=str
).encode
WINDOWS = """SELECT
    run, "window", detail->>'name' AS name, time AS start, (detail->>'end')::DOUBLE AS stop,
    stop - start - coalesce((detail->>'overhead')::DOUBLE, 0) AS seconds,
    detail->>'parent' AS parent,
    (detail->'labels')::MAP(TEXT, TEXT) AS labels, (detail->>'is_round')::BOOLEAN AS is_round,
    detail->>'variant' AS variant, (detail->>'warmup')::BOOLEAN AS warmup,
    (detail->>'profiled')::BOOLEAN AS profiled, (detail->>'counted')::BOOLEAN AS counted
FROM {events} AS events WHERE events.name = 'window'"""


def table_path(folder: Path, table: str) -> Path:
    return folder / "tables" / f"{table}.parquet"


def write_tables(run: StoredRun, folder: Path | None = None) -> None:
    """Write `tables/<name>.parquet` in the run's folder, or this one. Each is whole or absent."""
    folder = folder or run.folder
    # A run that is going changes without a word in its log.
    source = "none" if run.status == "running" else _source(run.folder)
    rows = Rows(run)
    points, stacks = Points(), StackRows(run.executions, rows.index)
    waits = WaitRows(run.executions, rows.index)
    staged = {
        "series": points.lines(rows.series()),
        "window_names": rows.window_names(),
        "scalars": rows.scalars(),
        "events": rows.events(),
    }
    staged |= {
        "buckets": stacks.buckets(),
        "stack_names": stacks.names(),
        "leaves": stacks.leaves(),
        "owners": stacks.owners(),
        "waiters": waits.threads(),
        "reasons": waits.reasons(),
        "wait_windows": waits.windows(),
        "wait_stacks": waits.stacks(),
    }
    target = folder / "tables"
    said = [{"run": run.id, "text": text} for text in caveats(Selection(run))]
    about = f"caveats: {literal(json.dumps(said))}, source: {literal(source)}"
    more = {"events": f", metrics: {json_literal(list(metric_rows(run)))}"}
    has_many_executions = len(run.executions) > _MANY_EXECUTIONS
    if is_large := has_many_executions or len(stacks) + len(waits) > _MANY_ROWS:
        gc.collect()
    _return_free_memory()
    try:
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target, prefix=".") as name, connect() as database:
            scratch = Path(name).absolute()
            database.execute(f"SET temp_directory = {literal(name)}")
            if has_many_executions:  # each thread has buffers of its own
                database.execute("SET threads = 1")
            # DuckDB takes Python's objects a few thousand a second, and files far faster.
            sources = {
                part: _stage(scratch / f"{part}.json", staged[part], columns)
                for part, columns in _COLUMNS.items()
            }
            database.register("points", points.columns())
            database.register("sampled", stacks.samples())
            database.register("waited", waits.columns)
            # A join keeps the order of its larger side, and sorting that takes 400 bytes a row.
            order = "ORDER BY point" if len(points) < _MANY_ROWS else ""
            selects = {
                table: _SELECT[table].format(run=literal(run.id), order=order, **sources)
                for table in TABLES
            }
            selects |= {} if len(waits) else {"waits": NO_WAITS}
            selects["windows"] = WINDOWS.format(events=f"({selects['events']})")
            for table, select in selects.items():
                if is_large:
                    _return_free_memory()
                options = f"{_FORMAT}, KV_METADATA {{{about}{more.get(table, '')}}}"
                database.execute(f"COPY ({select}) TO {literal(scratch / table)} ({options})")
                (scratch / table).replace(table_path(folder, table))
    except duckdb.OutOfMemoryException as error:
        raise FleetprofError(
            f"{target}: there is too little memory to write it. Allow more, then run `report`."
        ) from error
    except (OSError, duckdb.IOException) as error:
        raise FleetprofError(
            f"{target}: cannot be written: {error}. Mend that, then run `report`."
        ) from error


def json_literal(rows: list[Row]) -> str:
    return literal(_encode(rows).encode(errors="replace").decode())


def _return_free_memory() -> None:
    """glibc keeps what each host's thread has freed, where no other thread can use it."""
    with contextlib.suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)


def _stage(path: Path, rows: Iterable[Row], columns: dict[str, str]) -> str:
    """Write the rows, and return SQL that reads them."""
    longest = 0
    with path.open("w", encoding="utf-8", errors="replace") as file:
        for row in rows:
            longest = max(longest, file.write(_encode(row) + "\n"))
    return (
        f"read_json({file_literal(path)}, format = 'newline_delimited', columns = {columns}, "
        f"hive_partitioning = false, maximum_object_size = {max(4 * longest, 1 << 20)})"
    )


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    return database


# Statements are spelled out because DuckDB imports pandas to bind a parameter.
def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB reads a file's name as a pattern."""
    return literal(glob.escape(str(path.absolute())))


def has_tables(folder: Path) -> bool:
    """`waits` is not asked for, since a run of format 1 has none."""
    return all(table_path(folder, table).is_file() for table in TABLES if table != "waits")


def _source(folder: Path) -> str:
    """What tables are made from, and by. A log only grows, and a copy keeps sizes but not times."""
    log = log_path(folder)
    size = os.path.getsize(log) if os.path.isfile(log) else 0
    named = 0  # what debug files told, which may come long after the log has ended
    with contextlib.suppress(OSError):
        named = sum(path.stat().st_size for path in folder.glob("symbols/[0-9a-f]*.json"))
    return f"fleetprof {__version__}, layout {_LAYOUT}, log of {size}, names of {named}"


def are_current(folder: Path) -> bool:
    """Whether all the tables can be read, and this release made them of all that the run holds."""
    files = [file_literal(table_path(folder, table)) for table in (*TABLES, "windows")]
    sql = f"""SELECT decode(value) FROM parquet_kv_metadata([{", ".join(files)}])
        WHERE decode(key) = 'source'"""
    with contextlib.suppress(duckdb.Error), connect() as database:
        return database.execute(sql).fetchall() == [(_source(folder),)] * len(files)
    return False
