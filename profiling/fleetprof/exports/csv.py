"""The tables as CSV: one file for all of them, or a folder with a file for each."""

import csv
from pathlib import Path

import duckdb

from fleetprof.model.selection import Selection
from fleetprof.store.tables import TABLES, literal, open_tables, table_path, write_tables
from fleetprof.text import FORMULA


def write_csv(selection: Selection, path: Path) -> list[str]:
    tables = (*TABLES, "windows")
    if not all(table_path(selection.run.folder, table).is_file() for table in tables):
        write_tables(selection.run)
    with open_tables([selection.run.folder]) as database:
        selects = {table: _select(database, table, selection) for table in tables}
        if path.is_dir() or not (path.suffix or path.exists()):
            path.mkdir(exist_ok=True)
            for table, select in selects.items():
                _write(database, select, path / f"{table}.csv")
        else:
            # In one file, the sum of `seconds` is to stay CPU time.
            selects["windows"] = f"SELECT * EXCLUDE (seconds) FROM ({selects['windows']})"
            marked = (f"SELECT *, '{name}' AS \"table\" FROM ({s})" for name, s in selects.items())
            _write(database, " UNION ALL BY NAME ".join(marked), path)
    return []


def _select(database: duckdb.DuckDBPyConnection, table: str, selection: Selection) -> str:
    # A spreadsheet cannot join, so each row says of which variant it is, and whether it counts.
    rows = f"""SELECT {table}.*, variant, counted
        FROM {table} LEFT JOIN windows USING (run, "window")"""
    wanted = {"host": selection.host, "app": selection.app}
    if table == "windows":
        rows, wanted = "SELECT * REPLACE (labels::JSON AS labels) FROM windows", {}
    relation = database.sql(rows)
    columns = ", ".join(
        f"""regexp_replace("{name}", '{FORMULA}', '''\\1') AS "{name}" """
        if str(kind) == "VARCHAR"
        else f'"{name}"'
        for name, kind in zip(relation.columns, relation.types, strict=True)
    )
    tests = [f"{name} = {literal(value)}" for name, value in wanted.items() if value]
    if ids := {window.id for window in selection.windows}:
        # A window's own scalars already include those of the windows within it.
        for window in selection.run.windows if table != "scalars" else ():
            ids |= {window.id} if window.parent in ids else set()
        tests.append(f'"window" IN ({", ".join(map(literal, sorted(ids)))})')
    return f"SELECT {columns} FROM (FROM ({rows}) WHERE {' AND '.join(tests) or 'true'})"


def _write(database: duckdb.DuckDBPyConnection, select: str, path: Path) -> None:
    # Not COPY, which replaces its target and so cannot write to a pipe.
    result = database.execute(select)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(column[0] for column in result.description or ())
        while rows := result.fetchmany(10_000):
            writer.writerows(rows)
