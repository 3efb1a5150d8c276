"""`prune`."""

import re
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from fleetprof.cli.task import command, print_json
from fleetprof.errors import ExitCode, UsageError
from fleetprof.text import count

if TYPE_CHECKING:
    from fleetprof.store.pruning import Pruned


@command(
    keep="N: Keep the newest N runs.",
    older_than="TIME: Delete only runs that are older than this, such as 30d, 2w or 12h.",
    dry="List what would be deleted.",
    examples={
        "See what would go, if the newest 20 stayed": "--keep 20 --dry",
        "Delete what is over a month old, but for the newest 5": "--older-than 30d --keep 5",
    },
)
def prune(
    keep: str | None = None,
    older_than: str | None = None,
    dry: bool = False,
    out: str = "runs",
    json: bool = False,
) -> int:
    """Delete old runs on this machine.

    It spares those that are still going, have data on a host, or were renamed or linked to.
    """
    from fleetprof.store import pruning

    if keep is None and older_than is None:
        raise UsageError("prune: say which runs may go, with --keep 20, --older-than 30d or both.")
    if keep is not None and not re.fullmatch("[0-9]{1,9}", keep):
        raise UsageError(f'--keep: "{keep}" is not a whole number. Write it like --keep 20.')
    before = None if older_than is None else time.time() - _age(older_than)
    try:
        pruned = pruning.prune(Path(out), int(keep or 0), before, dry)
    except OSError as error:
        raise UsageError(f"{out}: cannot be read: {error.strerror}. Change --out.") from None
    freed = sum(one.bytes for one in pruned.deleted)
    if json:
        print_json({"dry": dry, **asdict(pruned), "bytes": freed})
    else:
        _show(pruned, freed, dry, out)
    return ExitCode.NOT_CLEAN if pruned.failed else ExitCode.OK


def _age(text: str) -> float:
    from fleetprof.spec.fields import parse_duration
    from fleetprof.spec.problems import Mistake

    advice = "Write it like 30d, 2w or 12h."
    # Whoever means months by it would lose every run. Beside hours or seconds it is plain.
    units = set(re.findall("[A-Za-z]+", text))
    if "M" in units or ("m" in units and not units & {"h", "s"}):
        raise UsageError(
            f'--older-than: "{text}" could be minutes or months. '
            "Write min for minutes, as in 30min, or d for days, as in 30d."
        )
    in_days = re.sub(r"(?i)(\d*\.?\d+) *w", lambda weeks: f"{7 * float(weeks[1]):f}d", text)
    try:
        seconds = parse_duration(in_days)
    except Mistake:
        raise UsageError(f'--older-than: "{text}" is no age of up to ten years. {advice}') from None
    # Elsewhere a bare number is seconds. Whoever means days by it would lose every run.
    if seconds and not text.strip()[-1].isalpha():
        raise UsageError(f'--older-than: "{text}" has no unit. {advice}')
    return seconds


def _show(pruned: "Pruned", freed: int, dry: bool, out: str) -> None:
    from rich.filesize import decimal

    from fleetprof.report.terminal import Screen

    screen, verb = Screen(), "Would delete" if dry else "Deleted"
    for one in pruned.deleted:
        screen.say(f"{verb} {Path(one.folder).name} ({decimal(one.bytes)})")
    for what, fates in (("Spared", pruned.spared), ("Could not delete", pruned.failed)):
        for one in fates:
            screen.say(f"{what} {Path(one.folder).name}: {one.reason}")
    if not (pruned.deleted or pruned.spared or pruned.failed or pruned.kept):
        screen.say(f"There is no run in {out}.")
        return
    done = f"{verb} {count(len(pruned.deleted), 'run')}, which {'frees' if dry else 'freed'}"
    left = f"{pruned.kept:,} kept, {len(pruned.spared):,} spared"
    screen.say(f"{done} {decimal(freed)}; {left}.")
