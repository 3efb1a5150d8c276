"""The `query` task."""

from pathlib import Path
from typing import Any

from invoke.context import Context

from fleetprof.cli.task import command, print_json
from fleetprof.errors import ExitCode, UsageError
from fleetprof.text import printable


@command(
    repeatable=["run"],
    sql="DuckDB SQL over series, stacks, scalars, events and windows.",
    run="A run's id, its tag, latest (the default) or all. May be repeated.",
)
def query(
    context: Context,
    sql: str = "",
    run: list[str] | None = None,
    out: str = "runs",
    json: bool = False,
) -> int:
    """Ask a run's tables a question in SQL."""
    from fleetprof.store.query import run_query

    if not sql.strip():
        raise UsageError('--sql: is missing. Try --sql "SELECT * FROM scalars".')
    names, rows = run_query(_with_tables(Path(out), run or ["latest"]), sql)
    if json:
        print_json([dict(zip(names, row, strict=True)) for row in rows])
    elif names:
        _print_table(names, rows)
    return ExitCode.OK


def _with_tables(out: Path, wanted: list[str]) -> list[Path]:
    from fleetprof.store.query import has_tables
    from fleetprof.store.runs import find_run, list_runs

    if "all" in wanted:
        # A run that is still going, or was never collected, has no tables yet.
        if folders := list(filter(has_tables, list_runs(out))):
            return folders
        raise UsageError(f"{out}: holds no finished run. Name the folder of runs with --out.")
    folders = list(dict.fromkeys(find_run(out, name).resolve() for name in wanted))
    for folder in folders:
        if not has_tables(folder):
            from fleetprof.store.load import load_run
            from fleetprof.store.tables import write_tables

            write_tables(load_run(folder))
    return folders


def _print_table(names: list[str], rows: list[list[Any]]) -> None:
    lines = [list(map(_cell, row)) for row in [names, *rows]]
    # One long stack must not push every other row's columns off the screen.
    widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
    numeric = [any(type(row[at]) in (int, float) for row in rows) for at in range(len(names))]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in cells).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value:.6g}"
    return "null" if value is None else printable(str(value)).replace("\n", "\\n")
