"""`collect`, `report` and `status`."""

import sys
import time
from pathlib import Path

from fleetprof.cli.task import command, run_folder, sudo_password, tell
from fleetprof.errors import CheckError, ExitCode, UsageError
from fleetprof.text import by_outcome


@command(
    run="A run's id, its tag, or latest. With --hosts, the default is all that they hold.",
    hosts="Also find runs that --out does not record, on these hosts.",
    max_bytes="SIZE: How much to fetch from each host, in place of the run's limits.",
    examples={
        "Finish the latest run": "",
        "Fetch runs of which this machine has no record": "--hosts 'node[1-3]'",
    },
)
def collect(
    run: str | None = None,
    hosts: str | None = None,
    limit: str | None = None,
    max_bytes: str | None = None,
    wait: str | None = None,
    ask_sudo: bool = False,
    out: str = "runs",
    json: bool = False,
) -> int:
    """Finish a run that was detached or cut off.

    It attaches again, waits for the apps, fetches, verifies and reports. It is safe to repeat.
    """
    from fleetprof.cli._conduct import conclude
    from fleetprof.plan.request import flag_seconds
    from fleetprof.report.progress import watching
    from fleetprof.report.publish import publish
    from fleetprof.run.cleanup.removal import finish_removal
    from fleetprof.run.cleanup.resume import await_controller, resume
    from fleetprof.store.runs import list_runs

    seconds, most = flag_seconds("--wait", wait), _flag_bytes(max_bytes)
    password = sudo_password(ask_sudo)
    if hosts or limit:
        folders, codes = _found_on_hosts(run, hosts, limit, out, password)
    elif run in (None, "latest") and not list_runs(Path(out)):
        raise UsageError(
            f"there is no run in {out}. Change --out, or give --hosts to fetch runs that have no "
            "record here."
        )
    else:
        folders, codes = [run_folder(out, run or "latest")], set()
    for folder in folders:
        with watching() as view:
            await_controller(folder, view)
            resumed = resume(folder, view, seconds, password, most)
        if not resumed.interrupted:
            finish_removal(folder, password, publish)
        if json and folder != folders[-1] and not resumed.interrupted:
            codes.add(publish(folder)["exit"] or 0)  # the one document is the newest run's
        else:
            codes.add(conclude(folder, resumed.interrupted, json))
        if resumed.interrupted:
            return ExitCode.INTERRUPTED
        if resumed.is_troubled:
            codes.add(ExitCode.PARTIAL)
    worst_first = (ExitCode.NOT_CLEAN, ExitCode.APP_FAILED, ExitCode.PARTIAL)
    return next((code for code in worst_first if code in codes), max(codes))


def _flag_bytes(text: str | None) -> int | None:
    from fleetprof.spec.fields import parse_size
    from fleetprof.spec.problems import Mistake

    try:
        size = None if text is None else parse_size(text)
    except Mistake as error:
        raise UsageError(f"--max-bytes: {error}") from None
    if size == 0:
        raise UsageError("--max-bytes: nothing fits in 0 bytes. Write it like --max-bytes 10GiB.")
    return size


def _found_on_hosts(
    run: str | None, hosts: str | None, limit: str | None, out: str, password: str | None
) -> tuple[list[Path], set[int]]:
    """The runs' local folders, and the exit code that the search calls for, if any."""
    from fleetprof.cli.cleaning import SPARED, find_runs
    from fleetprof.run.cleanup.adopting import adopt

    folders, spared, troubles = adopt(find_runs(run, hosts, limit, Path(out), password), Path(out))
    left_alone = [(one.host, f"run {one.run} {one.done or SPARED}") for one in spared]
    lines = by_outcome(left_alone + troubles)
    if not folders:
        if lines:
            raise (CheckError if troubles else UsageError)(*lines)
        try:
            folders = [run_folder(out, run or "latest")]  # it has been collected already
        except UsageError:
            what = f'no run "{run}"' if run else "no run of this login's"
            raise UsageError(f"these hosts hold {what}, and nor does {out}.") from None
    for line in lines:
        tell(line, sys.stderr)
    return folders, {ExitCode.PARTIAL} if troubles else set()


@command(
    repeatable=["symbols"],
    symbols="DIR|URL: Debug files, unstripped binaries or source, or a debuginfod server.",
    examples={
        "The run tagged main": "--run main",
        "With names and lines for stripped binaries": "--symbols build/",
    },
)
def report(
    run: str = "latest", symbols: list[str] | None = None, out: str = "runs", json: bool = False
) -> None:
    """Rebuild a run's summary and page from its raw files."""
    from fleetprof.cli._conduct import conclude
    from fleetprof.spec.fields import Surroundings
    from fleetprof.spec.problems import Mistake
    from fleetprof.spec.symbols import checked_place

    try:
        places = [checked_place(one, Surroundings(Path.cwd())) for one in symbols or ()]
    except Mistake as error:
        raise UsageError(f"--symbols: {error}") from None
    conclude(run_folder(out, run), False, json, places)


@command(examples={"The latest run, for a script": "--json"})
def status(run: str = "latest", out: str = "runs", json: bool = False) -> None:
    """Show the state of a run, asking its hosts if need be."""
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
