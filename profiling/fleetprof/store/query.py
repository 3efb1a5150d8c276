"""SQL over the tables of one or more runs."""

import datetime
import decimal
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from fleetprof.errors import UsageError
from fleetprof.formats.columns import distinct
from fleetprof.store.tables import TABLES, connect, file_literal, table_path

_WINDOWS = """CREATE VIEW windows AS SELECT
    run, "window", detail->>'name' AS name, time AS start, (detail->>'end')::DOUBLE AS stop,
    stop - start AS seconds, detail->>'parent' AS parent,
    (detail->'labels')::MAP(TEXT, TEXT) AS labels, (detail->>'is_round')::BOOLEAN AS is_round,
    detail->>'variant' AS variant, (detail->>'warmup')::BOOLEAN AS warmup
FROM events WHERE events.name = 'window'"""
# Strings, quoted names and comments are matched so as to be skipped.
_BARE_WINDOW = re.compile(
    r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\b(window)\b(?!\s+\w+\s+as\s*\()""", re.I | re.S
)


def has_tables(folder: Path) -> bool:
    return all(table_path(folder, table).is_file() for table in TABLES)


@contextmanager
def open_tables(folders: Sequence[Path]) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database whose views are the tables of these runs, one after another."""
    with connect() as database:
        for table in TABLES:
            files = ", ".join(file_literal(table_path(folder, table)) for folder in folders)
            source = f"read_parquet([{files}], union_by_name = true, hive_partitioning = false)"
            try:
                database.execute(f"CREATE VIEW {table} AS FROM {source}")
            except duckdb.Error as error:
                raise UsageError(f"{error}\nRebuild that run's tables with `report`.") from None
        database.execute(_WINDOWS)
        yield database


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
            tables = ", ".join(TABLES)
            hint = (
                f"The tables are {tables} and windows; `DESCRIBE series` lists a table's columns."
            )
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
