"""What was run, exactly, and the end of what it printed."""

from collections.abc import Iterable
from heapq import nsmallest
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import mark, unmended
from fleetprof.report.page.marks import round_name
from fleetprof.store.excerpts import STREAMS, Excerpt, excerpt
from fleetprof.store.masks import Mask

MOST_EXECUTIONS = 200
MOST_LINKED = 100  # beyond those: the slowest tasks
MOST_OPEN = 3
TAIL_BYTES = 4096
TAIL_LINES = 40
SCRIPT_BYTES = 8192
_FIRST_OUTPUT = {"setup-failed": "setup.log", "setup-timeout": "setup.log"}


class Log(NamedTuple):
    execution: Execution
    title: str
    anchor: str
    folder: str
    excerpts: list[Excerpt]  # the end of each of its outputs
    scripts: list[Excerpt]
    is_failure: bool
    is_open: bool


class Logs:
    """Those that went wrong come first, so that they are never the ones left out."""

    def __init__(self, run: StoredRun, linked: Iterable[Execution] = ()) -> None:
        of_apps = [one for one in run.executions if one.app is not None]
        # An MPI job's setup and teardown are not those of any one rank.
        of_apps += [one for one in run.auxiliary if one.teardown_failed]
        blamed = {id(one) for one in unmended(of_apps) if one.status in ("failed", "timeout")}

        def urgency(one: Execution) -> tuple[int, float]:
            if id(one) in blamed:
                return 0, one.end or 0.0  # the first to fail may have brought the others down
            if one.teardown_failed:
                return 1, 0
            return (2 if mark(run, one) else 3 if one.task is None else 4), 0

        chosen = nsmallest(MOST_EXECUTIONS, of_apps, key=urgency)
        chosen = list({id(one): one for one in [*chosen, *islice(linked, MOST_LINKED)]}.values())
        mask, variants = Mask.read(run.folder), run.variants
        causes: set[tuple[str | None, str | None]] = set()
        self.entries: list[Log] = []
        for number, one in enumerate(chosen):
            is_failure = urgency(one)[0] < 2
            # Of many that failed alike, one is enough to read.
            cause = one.app, one.reason
            is_open = is_failure and cause not in causes and len(causes) < MOST_OPEN
            causes |= {cause} if is_open else set()
            folder = one.folder
            self.entries.append(
                Log(
                    one,
                    _title(one, variants.get(one.round)),
                    f"log-{number}",
                    str(folder.relative_to(run.folder) if run.folder in folder.parents else folder),
                    _excerpts(map(folder.joinpath, _outputs(one)), TAIL_BYTES, mask, TAIL_LINES),
                    _excerpts(sorted(folder.glob("*.sh")), SCRIPT_BYTES, mask),
                    is_failure,
                    is_open,
                )
            )
        self.failures = [log for log in self.entries if log.is_failure]
        self.others = [log for log in self.entries if not log.is_failure]
        self.left_out = len(of_apps) - len(chosen)
        self._anchors = {id(log.execution): log.anchor for log in self.entries}

    def anchor(self, execution: Execution) -> str | None:
        return self._anchors.get(id(execution))


def _title(one: Execution, variant: str | None) -> str:
    task = None if one.task is None else f"task {one.task}"
    again = f"attempt {one.attempt}" if one.attempt > 1 else None
    rank = None if one.rank is None else f"rank {one.rank}"
    round = one.round and round_name(one.round, variant)
    return " · ".join(filter(None, [one.host, one.app, round, task, again, rank]))


def _outputs(execution: Execution) -> list[str]:
    """In the order in which they were written, but for that of the step that failed."""
    first = _FIRST_OUTPUT.get(execution.cause or "")
    if execution.status != "ok":
        first = first or "stderr"
    elif execution.teardown_failed:
        first = "teardown.log"
    return sorted(STREAMS.values(), key=lambda name: name != first)


def _excerpts(paths: Iterable[Path], limit: int, mask: Mask, lines: int = 0) -> list[Excerpt]:
    return [found for path in paths if (found := excerpt(path, limit, mask, lines))]
