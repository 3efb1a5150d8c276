"""CSV: a query's rows, or the tables in one file or in a folder with a file for each."""

import contextlib
import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from fleetprof.formats.columns import distinct
from fleetprof.model.selection import Selection
from fleetprof.store.fresh_tables import fresh_tables
from fleetprof.store.query import Connection, Relation, Tables
from fleetprof.store.tables import TABLES, literal
from fleetprof.text import FORMULA, spreadsheet_safe

_NESTED = ("list", "array", "struct", "map")
_INTEGERS = [f"{u}{size}" for u in ("", "u") for size in ("tinyint", "smallint", "integer")]
_PLAIN = ("boolean", "decimal", "bigint", "ubigint", "hugeint", "uhugeint", *_INTEGERS)


def write_csv(selection: Selection, path: Path) -> list[str]:
    with contextlib.ExitStack() as stack:
        folder = fresh_tables(selection.run.folder, stack, lambda _: selection.run)
        database = stack.enter_context(Tables([folder])).views()
        selects = {table: _select(table, selection) for table in (*TABLES, "windows")}
        if path.is_dir() or not (path.suffix or path.exists()):
            path.mkdir(exist_ok=True)
            for table, select in selects.items():
                _write(database, select, path / f"{table}.csv")
        else:
            # In one file, the sum of `seconds` is to stay CPU time.
            selects["windows"] = f"SELECT * EXCLUDE (seconds) FROM ({selects['windows']})"
            selects["waits"] = f"SELECT * RENAME (seconds AS waited) FROM ({selects['waits']})"
            marked = (f"SELECT *, '{name}' AS \"table\" FROM ({s})" for name, s in selects.items())
            _write(database, " UNION ALL BY NAME ".join(marked), path)
    return []


def _select(table: str, selection: Selection) -> str:
    columns, wanted = "* EXCLUDE (labels)", {"host": selection.host, "app": selection.app}
    if table == "windows":
        columns, wanted = "*", {}
    tests = [f"{name} = {literal(value)}" for name, value in wanted.items() if value]
    if ids := {window.id for window in selection.windows}:
        # A window's own scalars already include those of the windows within it.
        for window in selection.run.windows if table != "scalars" else ():
            ids |= {window.id} if window.parent in ids else set()
        tests.append(f'"window" IN ({", ".join(map(literal, sorted(ids)))})')
    return f"SELECT {columns} FROM {table} WHERE {' AND '.join(tests) or 'true'}"


def _write(database: Connection, select: str, path: Path) -> None:
    # Not COPY, which replaces its target and so cannot write to a pipe.
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(as_csv(database, database.sql(select)))


def as_csv(database: Connection, rows: Relation) -> Iterator[str]:
    """Piece by piece, so that a large result is never held whole."""
    cells = (f"{_cell(f'#{at}', kind.id)} AS c{at}" for at, kind in enumerate(rows.types, 1))
    # A relation's own ways to fetch run it to its end first.
    database.register("csv_cells", rows.project(", ".join(cells)))
    result = database.execute("FROM csv_cells")
    yield _lines([map(spreadsheet_safe, distinct(rows.columns))])
    while some := result.fetchmany(10_000):
        yield _lines(some)


def _cell(column: str, kind: str) -> str:
    if kind in _PLAIN:
        return column
    if kind in ("float", "double"):
        return f"CASE WHEN isfinite({column}) THEN {column} END"
    if kind == "interval":
        return f"epoch({column})"
    text = f"to_json({column})" if kind in _NESTED else column
    return f"regexp_replace({text}::TEXT, '{FORMULA}', '''\\1')"


def _lines(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()
