"""The `export` task."""

import shutil
import sys
import tempfile
from pathlib import Path

from invoke.context import Context

from fleetprof.cli.task import command, print_json
from fleetprof.errors import ExitCode, UsageError
from fleetprof.text import printable


@command(
    format="folded, speedscope, pprof, perfetto or csv.",
    to="The file to write, or - for standard output. For csv, also a folder.",
    host="Only this host.",
    app="Only this app.",
    window="Only the window or round with this id.",
    collector="Whose profile to take where an app has several: NAME, or NAME:EVENT.",
)
def export(
    context: Context,
    format: str = "",
    to: str = "",
    run: str = "latest",
    host: str = "",
    app: str = "",
    window: str = "",
    out: str = "runs",
    json: bool = False,
    collector: str = "",
) -> int:
    """Hand a run to other tools."""
    from fleetprof import exports
    from fleetprof.store.load import load_run
    from fleetprof.store.runs import find_run

    if format not in exports.WRITERS:
        problem = f'"{format}" is unknown' if format else "is missing"
        raise UsageError(f"--format: {problem}. Use one of {', '.join(exports.WRITERS)}.")
    if not to or (to == "-" and json):
        raise UsageError("--to: needs the name of the file to write.")
    selection = exports.select(load_run(find_run(Path(out), run)), host, app, window, collector)
    if to == "-":
        with tempfile.NamedTemporaryFile() as file:
            notes = exports.export(selection, format, Path(file.name))
            shutil.copyfileobj(file, sys.stdout.buffer)
    else:
        notes = exports.export(selection, format, Path(to))
    for note in notes:
        print(printable(note), file=sys.stderr)
    if json:
        print_json({"run": selection.run.id, "format": format, "to": to, "notes": notes})
    return ExitCode.OK
