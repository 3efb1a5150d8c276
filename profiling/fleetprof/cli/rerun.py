"""`rerun`."""

import functools
import getpass
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from fleetprof.cli._gate import GateFlags
from fleetprof.cli.task import command, run_folder, sudo_password
from fleetprof.errors import ExitCode
from fleetprof.text import printable


@command(
    repeatable=["var"],
    hosts="Other hosts, in any form that `run` takes (default: the same).",
    var="NAME=VALUE: Change a variable, or give a secret that was not kept. May be repeated.",
    tag="A name for the new run (default: $BUILD_TAG).",
    commit="The commit that is measured (default: the stored run's, if its files are shipped).",
    dry="Print the scripts, and start nothing.",
    examples={
        "The latest run, once more": "",
        "A run that was handed over, on other hosts": "--run ./baseline --hosts 'node[4-6]'",
        "With one variable changed": "--run baseline --var threads=8 --tag eight",
    },
)
def rerun(
    run: str = "latest",
    hosts: str | None = None,
    var: list[str] | None = None,
    tag: str | None = None,
    commit: str | None = None,
    dry: bool = False,
    ask_sudo: bool = False,
    out: str = "runs",
    json: bool = False,
) -> int:
    """Repeat a stored run, from the files that it has kept."""
    from fleetprof.cli import _conduct, _gated_run
    from fleetprof.cli._dry import show_scripts
    from fleetprof.run.experiment.repeating import Changes, request_from

    changes = Changes(hosts, var or (), tag, commit)
    with tempfile.TemporaryDirectory(prefix="fleetprof-") as scratch:
        request = request_from(run_folder(out, run), Path(scratch), changes, _ask)
        if dry:
            show_scripts(request, json)
            return ExitCode.OK
        request = replace(request, password=sudo_password(ask_sudo))
        gated = functools.partial(_gated_run.conclude, GateFlags(None, False, "", "", json))
        conclude = gated if request.gate else _conduct.conclude
        return _conduct.in_foreground(request, Path(out), json, conclude)


def _ask(name: str, place: str) -> str | None:
    return getpass.getpass(printable(f"{name} ({place}): ")) if sys.stdin.isatty() else None
