"""`kill-stragglers` and `clean`."""

import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fleetprof.cli.task import command, print_json, sudo_password
from fleetprof.errors import ExitCode, UsageError
from fleetprof.text import by_outcome

if TYPE_CHECKING:
    from fleetprof.run.cleanup.finder import Found, RunFinder
    from fleetprof.run.links.link import HostLink

SPARED = "left alone, since its controller is alive; name it with --run"


@command(
    name="kill-stragglers",
    dry="List what would be ended.",
    examples={
        "See what is still running": "--dry",
        "End this login's runs, recorded here or not": "--hosts 'node[1-3]'",
    },
)
def kill_stragglers(
    run: str | None = None,
    hosts: str | None = None,
    limit: str | None = None,
    wait: str | None = None,
    dry: bool = False,
    ask_sudo: bool = False,
    out: str = "runs",
    json: bool = False,
) -> int:
    """End what unfinished runs left running.

    It restores settings, and verifies. The data stays collectable.
    """
    from fleetprof.plan.request import flag_seconds
    from fleetprof.run.cleanup.finder import end
    from fleetprof.store.manifest import MANIFEST

    seconds = flag_seconds("--wait", wait)

    def act(link: "HostLink", found: "Found") -> None:
        # Under a shared login, a run that is not recorded here may be a colleague's.
        is_anothers = found.is_followed and not (Path(out) / found.run / MANIFEST).exists()
        if (found.has_controller or is_anothers) and not run:
            found.done = SPARED
        elif found.state == "elsewhere":
            found.problems.append("it runs on another host that shares this folder; name that one.")
        elif not dry:
            end(link, found, seconds)
        elif found.state in ("running", "abandoned"):
            found.done = "would be ended"

    finder = find_runs(run, hosts, limit, Path(out), sudo_password(ask_sudo))
    found, troubles = finder.visit(act)
    nothing = "Nothing is running." if finder.addresses else _unrecorded(out)
    return _tell([one for one in found if one.done or one.problems], troubles, nothing, json)


@command(
    force="Also remove data that has not been collected.",
    dry="List what would be removed.",
    examples={"See what these hosts still hold": "--hosts 'node[1-3]' --dry"},
)
def clean(
    run: str | None = None,
    hosts: str | None = None,
    limit: str | None = None,
    force: bool = False,
    dry: bool = False,
    ask_sudo: bool = False,
    out: str = "runs",
    json: bool = False,
) -> int:
    """Remove the folders that ended runs left on the hosts."""
    from fleetprof.run.cleanup.finder import remove
    from fleetprof.run.cleanup.removal import note_removed
    from fleetprof.store.log import hosts_with

    def act(link: "HostLink", found: "Found") -> None:
        local, found.processes = Path(out) / found.run, []
        is_safe = found.state == "staging" or found.host in hosts_with(local, "collected")
        if found.has_controller or found.state in ("running", "abandoned", "elsewhere"):
            found.done = "kept, since it has not ended; run kill-stragglers first"
        elif found.host in hosts_with(local, "borrowed") and not force:
            found.done = "kept, since another user or machine started it; add --run and --force"
        elif not (is_safe or force):
            how = "collect" if local.exists() else "collect --hosts"
            found.done = f"kept, since it has not been collected; run {how}, or add --force"
        elif dry:
            found.done = "would be removed"
        else:
            remove(link, found)

    finder = find_runs(run, hosts, limit, Path(out), sudo_password(ask_sudo))
    found, troubles = finder.visit(act)
    for one in found:
        if one.done == "removed":
            note_removed(Path(out) / one.run, one.host)
    nothing = "Nothing is left." if finder.addresses else _unrecorded(out)
    return _tell(found, troubles, nothing, json)


def _unrecorded(out: str) -> str:
    return f"No unfinished run is recorded in {out}. To search the hosts, give --hosts."


def find_runs(
    run: str | None, hosts: str | None, limit: str | None, out: Path, password: str | None
) -> "RunFinder":
    from fleetprof.run.cleanup.finder import RunFinder
    from fleetprof.store.listing import listed
    from fleetprof.store.runs import AmbiguousRunError, find_run, list_runs

    if not hosts:
        if limit:
            raise UsageError("--limit chooses among --hosts. Give that too.")
        finder = RunFinder.of_runs([find_run(out, run)] if run else list_runs(out), password)
        return replace(finder, out=out)
    from fleetprof.spec.load import load_hosts

    finder = replace(RunFinder.of_hosts(load_hosts(hosts, limit), None, password), out=out)
    if not run:
        return finder
    try:
        id = listed(find_run(out, run))["id"]  # its folder may have been renamed
    except UsageError as error:
        if run == "latest" or isinstance(error, AmbiguousRunError):
            raise
        id = _whole_id(run, finder)  # of a run that was started elsewhere
    return replace(finder, runs={id})


def _whole_id(text: str, finder: "RunFinder") -> str:
    from fleetprof.store.runs import ambiguous, ends

    if not re.fullmatch(r"\d{0,7}-?\d{0,6}-?[0-9a-f]{6}", text):  # no shortened id
        return text
    ids = sorted({one.run for one in finder.visit()[0] if ends(text, one.run)})
    if len(ids) > 1:
        raise ambiguous(text, (f"the run {id}" for id in ids))
    return ids[0] if ids else text


def _tell(found: list["Found"], troubles: dict[str, str], otherwise: str, json: bool) -> int:
    if json:
        print_json({"runs": list(map(asdict, found)), "unreachable": troubles})
    else:
        from fleetprof.report.terminal import Column, Screen

        screen = Screen()
        for one in found:
            screen.say(f"{one.host}: run {one.run} {one.done or 'could not be dealt with'}")
            if one.done != SPARED:
                rows = ((process["pid"], process["command"]) for process in one.processes)
                screen.table([Column("pid", "figure"), "command"], rows, indent=2)
            for each in one.restored:
                screen.say(f"restored {each['path']} to {each['value']}", indent=2)
            for text in one.problems:
                screen.say(f"PROBLEM: {text}", indent=2)
        for line in by_outcome(troubles.items()) or ([] if found else [otherwise]):
            screen.say(line)
    if any(one.problems for one in found):
        return ExitCode.NOT_CLEAN
    return ExitCode.CHECK_FAILED if troubles else ExitCode.OK
