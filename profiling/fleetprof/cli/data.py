"""`import`, `export` and `query`: data on its way in and out."""

import io
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleetprof.cli.task import command, print_json, run_folder, tell
from fleetprof.errors import FleetprofError, UsageError
from fleetprof.text import printable

if TYPE_CHECKING:
    from fleetprof.store.query import Connection, Relation


@command(
    repeatable=["run"],
    sql="DuckDB SQL over series, stacks, waits, scalars, events, windows, metrics and runs.",
    run="A run's id, tag or folder, latest (the default) or all. May be repeated.",
    csv="Print the rows as CSV.",
    examples={
        "Each host's runtime": "--sql \"SELECT host, value FROM scalars WHERE metric = 'runtime'\"",
        "What threads wait for": "--sql 'SELECT cause, sum(seconds) FROM waits GROUP BY 1'",
        "For a spreadsheet": "--csv --sql 'FROM scalars WHERE counted'",
        "The columns of a table": "--sql 'DESCRIBE stacks'",
    },
)
def query(
    sql: str = "",
    run: list[str] | None = None,
    out: str = "runs",
    json: bool = False,
    csv: bool = False,
) -> None:
    """Ask a run's tables a question in SQL."""
    from fleetprof.store.query import Tables, plain_rows

    if not sql.strip():
        raise UsageError('--sql: is missing. Try --sql "SELECT * FROM scalars".')
    if csv and json:
        raise UsageError("--csv and --json both write to standard output. Give one of them.")
    with ExitStack() as stack:
        tables = stack.enter_context(Tables(_with_tables(Path(out), run or ["latest"], stack)))
        answer = tables.answer(sql)
        for caveat in tables.caveats() + tables.blended(sql, answer.columns):
            tell(caveat, sys.stderr)
        if csv and answer.rows is not None:
            _print_csv(answer.database, answer.rows)
            return
        names, rows = plain_rows(answer.rows)
    if json:
        print_json([dict(zip(names, row, strict=True)) for row in rows])
    elif names:
        _print_table(names, rows)


def _with_tables(out: Path, wanted: list[str], scratch: ExitStack) -> list[Path]:
    from fleetprof.store.fresh_tables import fresh_tables
    from fleetprof.store.runs import find_run, list_runs, once_each
    from fleetprof.store.tables import has_tables

    named = [find_run(out, name).resolve() for name in wanted if name != "all"]
    folders = [fresh_tables(folder, scratch) for folder in once_each(named)]
    # A run that is still going, or was never collected, has no tables yet.
    for folder in filter(has_tables, list_runs(out)) if "all" in wanted else ():
        try:
            folders.append(fresh_tables(folder, scratch))
        except FleetprofError as error:  # one damaged run must not hide all the others
            tell(f"Left out {folder.name}: {error.problems[0]}", sys.stderr)
    if not folders:
        raise UsageError(f"{out}: holds no finished run. Name the folder of runs with --out.")
    return folders


def _print_csv(database: "Connection", rows: "Relation") -> None:
    import duckdb

    from fleetprof.exports.csv import as_csv
    from fleetprof.store.query import refused

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as the export's, whatever the locale
    try:
        sys.stdout.writelines(as_csv(database, rows))
    except duckdb.Error as error:
        raise refused(error) from None


def _print_table(names: list[str], rows: list[list[Any]]) -> None:
    from fleetprof.report.terminal import Column, Screen

    lines = [list(map(_cell, row)) for row in [names, *rows]]
    numeric = [any(type(row[at]) in (int, float) for row in rows) for at in range(len(names))]
    if rows and (screen := Screen()).wraps:  # a pipe gets each row as one line
        kinds = zip(names, numeric, strict=True)
        columns = [Column(name, "figure" if is_number else "text") for name, is_number in kinds]
        screen.table(columns, lines[1:], keys=0)
        return
    # One long stack must not push every other row's columns off the screen.
    widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in cells).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value:.6g}"
    return "null" if value is None else printable(str(value)).replace("\n", "\\n")


@command(
    name="import",
    repeatable=["file", "host"],
    file="A file recorded elsewhere, or - for standard input. May be repeated.",
    host="The host that the files are from: give it once, or once for each file.",
    sockets="CPUS: One CPU of each socket, such as 0,8, for PCP's RAPL metrics of several CPUs.",
    tag="A name for the run (default: $BUILD_TAG).",
    examples={
        "A profile from each of two hosts": "--file a.txt --host node1 --file b.txt --host node2"
    },
)
def import_files(
    file: list[str] | None = None,
    host: list[str] | None = None,
    tag: str = "",
    out: str = "runs",
    json: bool = False,
    sockets: str = "",
) -> int:
    """Make a run from files that other tools recorded.

    Their formats are detected.
    """
    from fleetprof.store.importing import import_run

    label = tag or os.environ.get("BUILD_TAG") or None
    cpus = [cpu.strip() for cpu in sockets.split(",")] if sockets else []
    if not all(cpu.isdecimal() for cpu in cpus):
        raise UsageError(
            f'--sockets: "{sockets}" is no list of CPUs. Name one of each socket: 0,8.'
        )
    with suppress(MemoryError):  # which holds the rows until it is let go
        folder = import_run(Path(out), file or [], host or [], label, list(map(int, cpus)))
        from fleetprof.cli._conduct import conclude  # slow to load, and no refusal needs it

        return conclude(folder, False, json)
    raise UsageError(
        f"{', '.join(file or [])}: too large for the memory that is free or allowed here. "
        "Split it, or raise `ulimit -v`."
    )


@command(
    format="folded, speedscope, pprof, perfetto or csv.",
    to="The file to write, or - for standard output. For csv, also a folder.",
    window="GLOB: Only these windows or rounds: an id, a name as `compare` prints it, or a glob.",
    variant="K=V: Only this variant of a sweep, such as threads=4.",
    kind="Which time: cpu, waits (queued and blocked) or wall (both together).",
    collector="Whose profile to take where an app has several: NAME, or NAME:EVENT.",
    examples={
        "For pprof": "--format pprof --to cpu.pb.gz",
        "Where the wall time went": "--format speedscope --kind wall --to wall.json",
        "One host's stacks, on standard output": "--format folded --host node2 --to -",
    },
)
def export(
    format: str = "",
    to: str = "",
    run: str = "latest",
    host: str = "",
    app: str = "",
    window: str = "",
    out: str = "runs",
    json: bool = False,
    collector: str = "",
    variant: str = "",
    kind: str = "cpu",
) -> None:
    """Hand a run to other tools."""
    from fleetprof import exports
    from fleetprof.store.load import load_run

    if format not in exports.WRITERS:
        problem = f'"{format}" is unknown' if format else "is missing"
        raise UsageError(f"--format: {problem}. Use one of {', '.join(exports.WRITERS)}.")
    if not to or (to == "-" and json):
        raise UsageError("--to: needs the name of the file to write.")
    stored = load_run(run_folder(out, run))
    selection = exports.select(stored, host, app, window, collector, variant, kind)
    if to == "-":
        with tempfile.NamedTemporaryFile() as file:
            notes = exports.export(selection, format, Path(file.name))
            shutil.copyfileobj(file, sys.stdout.buffer)
    else:
        notes = exports.export(selection, format, Path(to))
    for note in notes:
        tell(note, sys.stderr)
    if json:
        print_json({"run": selection.run.id, "format": format, "to": to, "notes": notes})
