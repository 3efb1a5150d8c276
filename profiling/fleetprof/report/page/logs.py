"""What was run, exactly, and the end of what it printed."""

from heapq import nsmallest
from pathlib import Path
from typing import NamedTuple

from fleetprof.model.run import Execution, StoredRun
from fleetprof.secrecy import without_named
from fleetprof.store.masks import Mask

MOST_EXECUTIONS = 200
TAIL_BYTES = 4096
TAIL_LINES = 40
SCRIPT_BYTES = 8192


class Excerpt(NamedTuple):
    name: str
    text: str
    size: int  # of the whole file
    cut: bool


class Log(NamedTuple):
    execution: Execution
    folder: str
    excerpts: list[Excerpt]  # the output's end, then the scripts

    @property
    def title(self) -> str:
        one = self.execution
        task = None if one.task is None else f"task {one.task}"
        again = f"attempt {one.attempt}" if one.attempt > 1 else None
        rank = None if one.rank is None else f"rank {one.rank}"
        return " · ".join(filter(None, [one.host, one.app, one.round, task, again, rank]))


def executions(run: StoredRun) -> list[Log]:
    """Those that went wrong come first, so that they are never the ones left out."""
    of_apps = (one for one in run.executions if one.app is not None)
    chosen = nsmallest(
        MOST_EXECUTIONS, of_apps, key=lambda e: (e.status == "ok", e.task is not None)
    )
    mask = Mask.read(run.folder)
    return [_execution(run, one, mask) for one in chosen]


def _execution(run: StoredRun, execution: Execution, mask: Mask) -> Log:
    folder = execution.folder
    output = [_excerpt(folder / name, TAIL_BYTES, mask, True) for name in ("stdout", "stderr")]
    scripts = [_excerpt(path, SCRIPT_BYTES, mask, False) for path in sorted(folder.glob("*.sh"))]
    shown = folder.relative_to(run.folder) if folder.is_relative_to(run.folder) else folder
    return Log(execution, str(shown), [excerpt for excerpt in [*output, *scripts] if excerpt])


def _excerpt(path: Path, limit: int, mask: Mask, from_end: bool) -> Excerpt | None:
    """A link is not followed: the page gets passed around."""
    try:
        if path.is_symlink() or not path.is_file() or not (size := path.stat().st_size):
            return None
        with path.open("rb") as file:
            # With margins, since a secret that is cut in two would not be known.
            start = max(0, size - limit) if from_end else 0
            before = start - file.seek(max(0, start - mask.longest))
            data = mask.part(file.read(before + limit + mask.longest), before, before + limit)
    except OSError:
        return None
    text, cut = without_named(data.decode(errors="backslashreplace")), size > limit
    if from_end:
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        if cut and len(lines) > 1:
            del lines[0]  # it begins in the middle
        text, cut = "\n".join(lines[-TAIL_LINES:]), cut or len(lines) > TAIL_LINES
    return Excerpt(path.name, text, size, cut)
