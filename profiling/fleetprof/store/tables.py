"""The Parquet tables of a run: writing them, and SQL over those of one or more runs."""

import contextlib
import ctypes
import datetime
import decimal
import gc
import glob
import json
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from fleetprof.errors import FleetprofError, UsageError
from fleetprof.formats.columns import distinct
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection
from fleetprof.store.gaps import caveats
from fleetprof.store.listing import listed
from fleetprof.store.runs import once_each
from fleetprof.store.table_rows import Points, Row, Rows, StackRows

TABLES = ("series", "stacks", "scalars", "events")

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
    "stack_names": {"id": "INTEGER[]", "stack": "TEXT[]", "function": "TEXT[]"},
    "scalars": _PLACE
    | {"metric": "TEXT[]", "value": "DOUBLE[]", "unit": "TEXT[]"}
    | {"device": "TEXT[]", "quality": "TEXT[]"},
    "events": _WHERE | {"time": "DOUBLE", "name": "TEXT", "detail": "JSON"},
}
_FIRST = '{run} AS run, host, app, collector, "window"'
_VALUE = "CASE WHEN isfinite(value) THEN value END AS value"
_SELECT = {
    "series": f"""SELECT {_FIRST}, time, metric, {_VALUE}, unit, rank, task, device
        FROM points
        JOIN (SELECT * EXCLUDE ("window") FROM {{series}}) USING (line)
        JOIN {{window_names}} USING (number) {{order}}""",
    "stacks": f"""SELECT {_FIRST}, time, stack, function, event,
            CASE WHEN counted THEN samples::BIGINT END AS samples, weight::DOUBLE AS weight,
            weight * scale AS seconds, rank, task
        FROM sampled
        JOIN (SELECT * EXCLUDE (bucket, time, "window"),
                  unnest(bucket) AS bucket, unnest(time) AS time, unnest("window") AS "window"
              FROM {{buckets}}) USING (bucket)
        JOIN (SELECT unnest(id) AS id, unnest(stack) AS stack, unnest(function) AS function
              FROM {{stack_names}}) USING (id)""",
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
_WINDOWS = """SELECT
    run, "window", detail->>'name' AS name, time AS start, (detail->>'end')::DOUBLE AS stop,
    stop - start - coalesce((detail->>'overhead')::DOUBLE, 0) AS seconds,
    detail->>'parent' AS parent,
    (detail->'labels')::MAP(TEXT, TEXT) AS labels, (detail->>'is_round')::BOOLEAN AS is_round,
    detail->>'variant' AS variant, (detail->>'warmup')::BOOLEAN AS warmup,
    (detail->>'profiled')::BOOLEAN AS profiled, (detail->>'counted')::BOOLEAN AS counted
FROM {events} AS events WHERE events.name = 'window'"""
# They are in each file's own metadata, so that they go wherever the file does.
_CAVEATS = """CREATE VIEW caveats AS
SELECT unnest(from_json(decode(value), '[{{"run": "TEXT", "text": "TEXT"}}]'), recursive := true)
FROM parquet_kv_metadata([{files}]) WHERE decode(key) = 'caveats'"""
_MEASUREMENTS = re.compile(r"\b(?:from|join)\s+(?:series|stacks|scalars)\b", re.I)
_UNLIKE_ROUNDS = """SELECT run FROM windows WHERE is_round GROUP BY run
HAVING count(DISTINCT variant) > 1 OR bool_or(warmup OR NOT counted)"""
_BLENDED = (
    "These rows are of several variants, or also of rounds that do not count. To tell them apart, "
    "add `JOIN windows USING (run, window) WHERE counted`, and group by `variant`."
)
# Strings, quoted names and comments are matched so as to be skipped.
_BARE_WINDOW = re.compile(
    r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\b(window)\b(?!\s+\w+\s+as\s*\()""", re.I | re.S
)


def table_path(folder: Path, table: str) -> Path:
    return folder / "tables" / f"{table}.parquet"


def write_tables(run: StoredRun) -> None:
    """Write `tables/<name>.parquet` in the run's folder. Each file appears whole or not at all."""
    rows = Rows(run)
    points, stacks = Points(), StackRows(run.executions, rows.index)
    staged = {
        "series": points.lines(rows.series()),
        "window_names": rows.window_names(),
        "scalars": rows.scalars(),
        "events": rows.events(),
    }
    staged |= {"buckets": stacks.buckets(), "stack_names": stacks.names()}
    target = run.folder / "tables"
    said = [{"run": run.id, "text": text} for text in caveats(Selection(run))]
    has_many_executions = len(run.executions) > _MANY_EXECUTIONS
    if is_large := has_many_executions or len(stacks) > _MANY_ROWS:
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
            # A join keeps the order of its larger side, and sorting that takes 400 bytes a row.
            order = "ORDER BY point" if len(points) < _MANY_ROWS else ""
            selects = {
                table: _SELECT[table].format(run=literal(run.id), order=order, **sources)
                for table in TABLES
            }
            selects["windows"] = _WINDOWS.format(events=f"({selects['events']})")
            for table, select in selects.items():
                if is_large:
                    _return_free_memory()
                options = f"{_FORMAT}, KV_METADATA {{caveats: {literal(json.dumps(said))}}}"
                database.execute(f"COPY ({select}) TO {literal(scratch / table)} ({options})")
                (scratch / table).replace(table_path(run.folder, table))
    except duckdb.OutOfMemoryException as error:
        raise FleetprofError(
            f"{target}: there is too little memory to write it. Allow more, then run `report`."
        ) from error
    except (OSError, duckdb.IOException) as error:
        raise FleetprofError(
            f"{target}: cannot be written: {error}. Mend that, then run `report`."
        ) from error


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
    return all(table_path(folder, table).is_file() for table in TABLES)


@contextlib.contextmanager
def open_tables(folders: Sequence[Path]) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database whose views are the tables of these runs, one after another."""
    folders = once_each(folders)
    with connect() as database:
        for table in TABLES:
            files = ", ".join(file_literal(table_path(folder, table)) for folder in folders)
            source = f"read_parquet([{files}], union_by_name = true, hive_partitioning = false)"
            try:
                database.execute(f"CREATE VIEW {table} AS FROM {source}")
            except duckdb.Error as error:
                raise UsageError(f"{error}\nRebuild that run's tables with `report`.") from None
        # Not from its file, which a run of 0.1.0 lacks.
        database.execute(f"CREATE VIEW windows AS {_WINDOWS.format(events='events')}")
        database.execute(_CAVEATS.format(files=files))
        database.execute(_runs_view(folders))
        yield database


def _runs_view(folders: Sequence[Path]) -> str:
    rows = [{"run": one["id"], **one} for one in map(listed, folders)]
    columns = dict.fromkeys(("run", "tag", "created", "status", "commit"), "TEXT")
    shape = json.dumps([columns | {"created": "DOUBLE"}])
    text = _encode([{name: row[name] for name in columns} for row in rows])
    found = f"from_json({literal(text.encode(errors='replace').decode())}, {literal(shape)})"
    return f"CREATE VIEW runs AS SELECT unnest({found}, recursive := true)"


def caveats_in(folders: Sequence[Path], sql: str = "") -> list[str]:
    """What these runs' tables lack, and what a query that never names a window would blend."""
    with open_tables(folders) as database:
        said = [f"{run}: {text}" for run, text in database.sql("FROM caveats").fetchall()]
        is_blind = _MEASUREMENTS.search(sql) and "window" not in sql.lower()
        return said + [_BLENDED] * bool(is_blind and database.sql(_UNLIKE_ROUNDS).fetchall())


def run_query(folders: Sequence[Path], sql: str) -> tuple[list[str], list[list[Any]]]:
    """The last statement's column names and rows, in values that JSON can hold."""
    # `window` is one of our columns and one of SQL's reserved words.
    sql = _BARE_WINDOW.sub(lambda match: '"window"' if match[1] else match[0], sql)
    with open_tables(folders) as database:
        try:
            result = database.sql(sql.encode(errors="replace").decode())
            if result is None:
                return [], []
            # Fetching a time with a zone would need pytz.
            columns = ", ".join(
                f"#{place}::TEXT" if "TIME ZONE" in str(kind) else f"#{place}"
                for place, kind in enumerate(result.types, 1)
            )
            rows = (result.project(columns) if "::" in columns else result).fetchall()
        except duckdb.Error as error:
            tables = ", ".join([*TABLES, "windows", "runs"])
            hint = f"The tables are {tables} and caveats; `DESCRIBE NAME` lists columns."
            raise UsageError(f"--sql: {error}", hint) from None
        return distinct(result.columns), [list(map(_plain, row)) for row in rows]


def _plain(value: Any) -> Any:
    match value:
        case None | bool() | int() | str():
            return value
        case float() | decimal.Decimal():
            return float(value) if math.isfinite(value) else None
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case datetime.timedelta():
            return value.total_seconds()
    return str(value)
