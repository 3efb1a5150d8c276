"""`collect`, `report`, `runs`, `status` and `logs`."""

import codecs
import contextlib
import sys
import time
from pathlib import Path
from typing import Any

from fleetprof.cli.task import command, print_json, run_folder, sudo_password, tell
from fleetprof.errors import FleetprofError, UsageError
from fleetprof.text import by_outcome, fold_hosts, printable


@command()
def collect(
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

    folder, seconds = run_folder(out, run), flag_seconds("--wait", wait)
    password = sudo_password(ask_sudo)
    with watching() as view:
        await_controller(folder, view)
        interrupted = resume(folder, view, seconds, password)
    return conclude(folder, interrupted, json)


@command()
def report(run: str = "latest", out: str = "runs", json: bool = False) -> None:
    """Rebuild a run's tables, findings and report.html from its raw files."""
    from fleetprof.cli._conduct import conclude

    conclude(run_folder(out, run), False, json)


@command()
def runs(out: str = "runs", json: bool = False) -> None:
    """List the runs."""
    from fleetprof.report.terminal import make_console, status_text, table
    from fleetprof.store.runs import list_runs

    rows = list(map(_listed, list_runs(Path(out))))
    if json:
        print_json(rows)
    elif not rows:
        tell(f"There is no run in {out}.")
    else:
        cells = (
            (id, status_text(status), tag or "", fold_hosts(hosts), ", ".join(apps))
            for id, status, tag, _, hosts, apps in map(dict.values, rows)
        )
        make_console().print(table(("id", "status", "tag", "hosts", "apps"), cells))


def _listed(folder: Path) -> dict[str, Any]:
    import json

    from fleetprof.store.manifest import read_header, read_manifest

    row: dict[str, Any] = {"id": folder.name, "status": "unreadable", "tag": None, "created": None}
    row |= {"hosts": [], "apps": []}
    with contextlib.suppress(FleetprofError, OSError, ValueError, KeyError):
        header = read_header(folder)
        row |= {"tag": header["tag"], "created": header["created"], "status": "running"}
        if manifest := read_manifest(folder):
            row |= {"hosts": list(manifest["hosts"]), "apps": list(manifest["apps"])}
        summary = json.loads((folder / "summary.json").read_bytes())
        row |= {"status": summary["status"], "hosts": list(summary["hosts"])}
    return row


@command()
def status(run: str = "latest", out: str = "runs", json: bool = False) -> None:
    """Show the state of a run, asking its hosts if it is unfinished."""
    from fleetprof.cli._conduct import show
    from fleetprof.report.publish import summary_so_far
    from fleetprof.run.cleanup.finder import RunFinder
    from fleetprof.store.log import has_controller

    folder = run_folder(out, run)
    found, troubles = RunFinder.of_runs([folder], None).visit()
    summary = summary_so_far(folder)
    summary["controller"] = has_controller(folder)
    summary["on_hosts"] = {
        **{one.host: {"state": one.state, "processes": one.processes} for one in found},
        **{host: {"state": "unreachable", "error": why} for host, why in troubles.items()},
    }
    if json or not (summary["on_hosts"] or summary["status"] == "running"):
        show(summary, json)
        return
    age = time.time() - (folder / "manifest.json").stat().st_mtime
    controller = "its controller is alive" if summary["controller"] else "it has no controller"
    lines = [f"Run {folder.name}: {summary['status']}; {controller} ({age:,.0f} s old)."]
    lines += by_outcome((one.host, f"{one.state}, {len(one.processes)} processes") for one in found)
    lines += by_outcome(troubles.items())
    lines.append("`collect` finishes it; `kill-stragglers` ends it at once.")
    tell("\n".join(lines))


@command(stream="Only stdout, or only stderr.")
def logs(
    run: str = "latest",
    host: str | None = None,
    app: str | None = None,
    stream: str | None = None,
    out: str = "runs",
) -> None:
    """Print the apps' output, also of a run that is still going."""
    from fleetprof.model.selection import Selection
    from fleetprof.run.links.transfers import output_of
    from fleetprof.spec.problems import suggest
    from fleetprof.store.load import load_run

    loaded = load_run(folder := run_folder(out, run))
    choices = {
        "host": (host, [*loaded.hosts]),
        "app": (app, [*loaded.apps]),
        "stream": (stream, ["stdout", "stderr"]),
    }
    for flag, (given, known) in choices.items():
        if given and given not in known:
            raise UsageError(f'--{flag}: this run has no {flag} "{given}". {suggest(given, known)}')
    rounds = {one.round for one in loaded.executions}
    units = [one for one in Selection(loaded, host, app, rounds=rounds).executions if one.app]
    for unit in units:
        for name in [stream] if stream else ("stdout", "stderr"):
            decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
            for index, data in enumerate(output_of(loaded, unit, name)):
                if not index and not (stream and len(units) == 1):
                    tell(f"==> {unit.folder.relative_to(folder / 'hosts')}/{name}")
                sys.stdout.write(printable(decoder.decode(data)))
            sys.stdout.write(decoder.decode(b"", final=True))
