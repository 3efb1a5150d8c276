"""The `import` task."""

import os
import sys
import tempfile
import time
from pathlib import Path

from invoke.context import Context

from fleetprof.cli.task import command, print_json
from fleetprof.errors import ExitCode, UsageError


@command(
    name="import",
    repeatable=["file", "host"],
    file="A file recorded elsewhere, or - for standard input. May be repeated.",
    host="The host that the files are from: give it once, or once for each file.",
    tag="A name for the run (default: $BUILD_TAG).",
)
def import_files(
    context: Context,
    file: list[str] | None = None,
    host: list[str] | None = None,
    tag: str = "",
    out: str = "runs",
    json: bool = False,
) -> int:
    """Make a run from files recorded elsewhere; the format is detected."""
    from fleetprof.report.publish import publish
    from fleetprof.report.terminal import show_summary

    label = tag or os.environ.get("BUILD_TAG") or None
    summary = publish(_new_run(Path(out), file or [], host or [], label))
    if json:
        print_json(summary)
    else:
        show_summary(summary)
    return ExitCode.OK if summary["status"] == "ok" else ExitCode.PARTIAL


def _new_run(out: Path, files: list[str], hosts: list[str], tag: str | None) -> Path:
    from fleetprof.store.importing import stage_files
    from fleetprof.store.manifest import FORMAT, write_manifest
    from fleetprof.store.runs import new_run

    try:
        out.mkdir(parents=True, exist_ok=True)
        # Staged apart, so that a refused file leaves no run behind.
        with tempfile.TemporaryDirectory(dir=out, prefix=".import-") as staging:
            entries = stage_files(Path(staging), files, hosts)
            folder = new_run(out, tag)
            Path(staging, "hosts").replace(folder / "hosts")
    except OSError as error:
        raise UsageError(f"{out}: cannot be written: {error.strerror}. Change --out.") from None
    manifest = {"format": FORMAT, "id": folder.name, "created": time.time(), "tag": tag}
    write_manifest(folder, manifest | {"command": sys.argv[1:], "imported": entries})
    return folder
