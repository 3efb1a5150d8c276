"""The tables as CSV: one file for all of them, or a folder with a file for each."""

import csv
from pathlib import Path

import duckdb

from fleetprof.model.selection import Selection
from fleetprof.store.tables import TABLES, has_tables, literal, open_tables, write_tables
from fleetprof.text import FORMULA


def write_csv(selection: Selection, path: Path) -> list[str]:
    if not has_tables(selection.run.folder):
        write_tables(selection.run)
    with open_tables([selection.run.folder]) as database:
        selects = {table: _select(database, table, selection) for table in TABLES}
        if path.is_dir() or not (path.suffix or path.exists()):
            path.mkdir(exist_ok=True)
            for table, select in selects.items():
                _write(database, select, path / f"{table}.csv")
        else:
            marked = (f"SELECT *, '{name}' AS \"table\" FROM ({s})" for name, s in selects.items())
            _write(database, " UNION ALL BY NAME ".join(marked), path)
    return []


def _select(database: duckdb.DuckDBPyConnection, table: str, selection: Selection) -> str:
    relation = database.view(table)
    columns = ", ".join(
        f"""regexp_replace("{name}", '{FORMULA}', '''\\1') AS "{name}" """
        if str(kind) == "VARCHAR"
        else f'"{name}"'
        for name, kind in zip(relation.columns, relation.types, strict=True)
    )
    wanted = {"host": selection.host, "app": selection.app}
    tests = [f"{name} = {literal(value)}" for name, value in wanted.items() if value]
    if ids := {window.id for window in selection.windows}:
        # A window's own scalars already include those of the windows within it.
        for window in selection.run.windows if table != "scalars" else ():
            ids |= {window.id} if window.parent in ids else set()
        tests.append(f'"window" IN ({", ".join(map(literal, sorted(ids)))})')
    return f"SELECT {columns} FROM (FROM {table} WHERE {' AND '.join(tests) or 'true'})"


def _write(database: duckdb.DuckDBPyConnection, select: str, path: Path) -> None:
    # Not COPY, which replaces its target and so cannot write to a pipe.
    result = database.execute(select)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(column[0] for column in result.description or ())
        while rows := result.fetchmany(10_000):
            writer.writerows(rows)
