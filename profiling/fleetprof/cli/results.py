"""`collect`, `report`, `runs`, `status` and `logs`."""

import sys
import time
from pathlib import Path
from typing import Any

from invoke.context import Context

from fleetprof.cli.task import command, print_json, sudo_password
from fleetprof.errors import ExitCode, FleetprofError, UsageError
from fleetprof.text import by_outcome, printable


@command()
def collect(
    context: Context,
    run: str = "latest",
    wait: str | None = None,
    ask_sudo: bool = False,
    out: str = "runs",
    json: bool = False,
) -> int:
    """Finish a run: attach again, wait for it, fetch, verify and report. Safe to repeat."""
    from fleetprof.cli._conduct import conclude
    from fleetprof.plan.request import flag_seconds
    from fleetprof.report.progress import watching
    from fleetprof.run.cleanup.resume import await_controller, resume
    from fleetprof.store.runs import find_run

    folder, seconds = find_run(Path(out), run), flag_seconds("--wait", wait)
    password = sudo_password(ask_sudo)
    with watching() as view:
        await_controller(folder, view)
        interrupted = resume(folder, view, seconds, password)
    return conclude(folder, interrupted, json)


@command()
def report(context: Context, run: str = "latest", out: str = "runs", json: bool = False) -> int:
    """Rebuild a run's tables, findings and report.html from its raw files."""
    from fleetprof.cli._conduct import conclude
    from fleetprof.store.runs import find_run

    conclude(find_run(Path(out), run), False, json)
    return ExitCode.OK


@command()
def runs(context: Context, out: str = "runs", json: bool = False) -> int:
    """List the runs."""
    from fleetprof.report.terminal import make_console, status_text, table
    from fleetprof.store.runs import list_runs
    from fleetprof.text import fold_hosts

    rows = list(map(_listed, list_runs(Path(out))))
    if json:
        print_json(rows)
    elif not rows:
        print(printable(f"There is no run in {out}."))
    else:
        cells = (
            (
                r["id"],
                status_text(r["status"]),
                r["tag"] or "",
                fold_hosts(r["hosts"]),
                ", ".join(r["apps"]),
            )
            for r in rows
        )
        make_console().print(table(("id", "status", "tag", "hosts", "apps"), cells))
    return ExitCode.OK


def _listed(folder: Path) -> dict[str, Any]:
    import json

    from fleetprof.store.manifest import read_header, read_manifest

    row: dict[str, Any] = {
        "id": folder.name,
        "status": "unreadable",
        "tag": None,
        "created": None,
        "hosts": [],
        "apps": [],
    }
    try:
        header = read_header(folder)
        row |= {"tag": header["tag"], "created": header["created"], "status": "running"}
        if manifest := read_manifest(folder):
            row |= {"hosts": list(manifest["hosts"]), "apps": list(manifest["apps"])}
        summary = json.loads((folder / "summary.json").read_bytes())
        row |= {"status": summary["status"], "hosts": list(summary["hosts"])}
    except (FleetprofError, OSError, ValueError, KeyError):
        pass
    return row


@command()
def status(context: Context, run: str = "latest", out: str = "runs", json: bool = False) -> int:
    """Show the state of a run, asking its hosts if it is unfinished."""
    from fleetprof.cli._conduct import show
    from fleetprof.report.publish import summary_so_far
    from fleetprof.run.cleanup.finder import RunFinder
    from fleetprof.store.log import has_controller
    from fleetprof.store.runs import find_run

    folder = find_run(Path(out), run)
    finder = RunFinder.of_runs([folder], None)
    found, troubles = finder.visit()
    summary = summary_so_far(folder)
    summary["controller"] = has_controller(folder)
    summary["on_hosts"] = {
        one.host: {"state": one.state, "processes": one.processes} for one in found
    }
    summary["on_hosts"] |= {
        host: {"state": "unreachable", "error": why} for host, why in troubles.items()
    }
    if json or not (summary["on_hosts"] or summary["status"] == "running"):
        show(summary, json)
        return ExitCode.OK
    age = time.time() - (folder / "manifest.json").stat().st_mtime
    controller = "its controller is alive" if summary["controller"] else "it has no controller"
    lines = [f"Run {folder.name}: {summary['status']}; {controller} ({age:,.0f} s old)."]
    lines += by_outcome((one.host, f"{one.state}, {len(one.processes)} processes") for one in found)
    lines += by_outcome(troubles.items())
    lines.append("`collect` finishes it; `kill-stragglers` ends it at once.")
    print(printable("\n".join(lines)))
    return ExitCode.OK


@command(
    host="Only this host.",
    app="Only this app.",
    stream="Only stdout, or only stderr.",
)
def logs(
    context: Context,
    run: str = "latest",
    host: str | None = None,
    app: str | None = None,
    stream: str | None = None,
    out: str = "runs",
) -> int:
    """Print the apps' output, also of a run that is still going."""
    import codecs

    from fleetprof.run.links.output import pieces
    from fleetprof.spec.problems import suggest
    from fleetprof.store.load import load_run
    from fleetprof.store.runs import find_run

    loaded = load_run(folder := find_run(Path(out), run))
    choices = {
        "host": (host, [*loaded.hosts]),
        "app": (app, [*loaded.apps]),
        "stream": (stream, ["stdout", "stderr"]),
    }
    for flag, (given, known) in choices.items():
        if given and given not in known:
            raise UsageError(f'--{flag}: this run has no {flag} "{given}". {suggest(given, known)}')
    units = [
        u for u in loaded.executions if u.app and host in (None, u.host) and app in (None, u.app)
    ]
    for unit in units:
        for name in [stream] if stream else ("stdout", "stderr"):
            decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
            for index, data in enumerate(pieces(loaded, unit, name)):
                if not index and not (stream and len(units) == 1):
                    print(printable(f"==> {unit.folder.relative_to(folder / 'hosts')}/{name}"))
                sys.stdout.write(printable(decoder.decode(data)))
            sys.stdout.write(decoder.decode(b"", final=True))
    return ExitCode.OK
