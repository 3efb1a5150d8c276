"""`logs`: what the apps printed."""

import codecs
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fleetprof.cli.task import command, run_folder, tell
from fleetprof.errors import UsageError
from fleetprof.text import printable

if TYPE_CHECKING:
    from fleetprof.model.run import Execution, StoredRun


@command(
    stream="NAME: Only one of stdout, stderr, setup, ready and teardown.",
    round="ID: Only this round, such as repeat-2; or the rounds of a variant.",
    task="N: Only this task of a pool.",
    rank="N: Only this MPI rank.",
    examples={
        "All that one app printed on one host": "--host node2 --app db",
        "Why a build failed": "--stream setup",
        "One stream of one round, with no headings": "--app load --round repeat-2 --stream stdout",
    },
)
def logs(
    run: str = "latest",
    host: str | None = None,
    app: str | None = None,
    round: str | None = None,
    task: str | None = None,
    rank: str | None = None,
    stream: str | None = None,
    out: str = "runs",
) -> None:
    """Print the apps' output, also while they run.

    What their setup and teardown printed is included. Secrets are masked.
    """
    from fleetprof.run.links.transfers import output_of
    from fleetprof.store.excerpts import STREAMS
    from fleetprof.store.load import load_run
    from fleetprof.store.masks import Mask

    loaded = load_run(folder := run_folder(out, run))
    stream = stream and stream.strip().lower().removesuffix(".log")
    _check("stream", stream, STREAMS)
    units = _chosen(loaded, round, {"host": host, "app": app, "task": task, "rank": rank})
    mask, last = Mask.read(folder), ""
    for unit in units:
        for name in [STREAMS[stream]] if stream else STREAMS.values():
            decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
            for index, data in enumerate(mask.stream(output_of(loaded, unit, name))):
                if not index and not (stream and len(units) == 1):
                    gap = "\n" if last and not last.endswith("\n") else ""
                    tell(f"{gap}==> {unit.folder.relative_to(folder / 'hosts')}/{name}")
                sys.stdout.write(last := printable(decoder.decode(data)))
            sys.stdout.write(decoder.decode(b"", final=True))
    if not last:
        tell("Nothing was printed there." if units else "No app ran there.", sys.stderr)


def _chosen(run: "StoredRun", round: str | None, flags: dict[str, str | None]) -> list["Execution"]:
    units = [one for one in (*run.auxiliary, *run.executions) if one.app]
    known = {"host": [*run.hosts], "app": [*run.apps]}
    for flag, given in flags.items():
        if given:
            values = (getattr(one, flag) for one in units)
            _check(flag, given, known.get(flag) or (str(one) for one in values if one is not None))
            units = [one for one in units if str(getattr(one, flag)) == given]
    if round:
        ids = _rounds(run, round)
        units = [one for one in units if one.round in ids]
    return units


def _rounds(run: "StoredRun", wanted: str) -> set[str]:
    from fleetprof.model.window_names import windows_matching

    # A round that failed in its setup measured nothing, and so has no window.
    ids = dict.fromkeys(one.round for one in (*run.executions, *run.auxiliary) if one.round)
    name = f"repeat-{wanted}" if wanted.isdecimal() else wanted
    found = {id for id in ids if name in (id, id.partition(",")[0])}
    found = found or {one.id for one in windows_matching(run.windows, wanted) if one.is_round}
    if not found:
        _check("round", wanted, ids)
    return found


def _check(flag: str, given: str | None, choices: Iterable[str]) -> None:
    from fleetprof.spec.problems import suggest

    if given and given not in (known := dict.fromkeys(choices)):
        raise UsageError(f'--{flag}: this run has no {flag} "{given}". {suggest(given, known)}')
