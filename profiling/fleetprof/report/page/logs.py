"""What was run, exactly, and the end of what it printed."""

from heapq import nsmallest
from pathlib import Path
from typing import NamedTuple

from fleetprof.model.run import Execution, StoredRun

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
        execution = self.execution
        task = None if execution.task is None else f"task {execution.task}"
        again = f"attempt {execution.attempt}" if execution.attempt > 1 else None
        rank = None if execution.rank is None else f"rank {execution.rank}"
        return " · ".join(
            filter(None, [execution.host, execution.app, execution.round, task, again, rank])
        )


def executions(run: StoredRun) -> list[Log]:
    """Those that went wrong come first, so that they are never the ones left out."""
    of_apps = (one for one in run.executions if one.app is not None)
    chosen = nsmallest(
        MOST_EXECUTIONS, of_apps, key=lambda e: (e.status == "ok", e.task is not None)
    )
    return [_execution(run, one) for one in chosen]


def _execution(run: StoredRun, execution: Execution) -> Log:
    inside = execution.folder.is_relative_to(run.folder)
    output = [_tail(execution.folder / name) for name in ("stdout", "stderr")]
    scripts = [_head(path) for path in sorted(execution.folder.glob("*.sh"))]
    return Log(
        execution,
        str(execution.folder.relative_to(run.folder) if inside else execution.folder),
        [excerpt for excerpt in [*output, *scripts] if excerpt],
    )


def _tail(path: Path) -> Excerpt | None:
    text, size = _read(path, TAIL_BYTES, from_end=True)
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if size > TAIL_BYTES and len(lines) > 1:
        del lines[0]  # it begins in the middle
    cut = size > TAIL_BYTES or len(lines) > TAIL_LINES
    return Excerpt(path.name, "\n".join(lines[-TAIL_LINES:]), size, cut) if size else None


def _head(path: Path) -> Excerpt | None:
    text, size = _read(path, SCRIPT_BYTES, from_end=False)
    return Excerpt(path.name, text, size, size > SCRIPT_BYTES) if size else None


def _read(path: Path, limit: int, from_end: bool) -> tuple[str, int]:
    """Some of a file, and its size. A link is not followed: the page gets passed around."""
    try:
        if path.is_symlink() or not path.is_file():
            return "", 0
        size = path.stat().st_size
        with path.open("rb") as file:
            file.seek(max(0, size - limit) if from_end else 0)
            return file.read(limit).decode(errors="backslashreplace"), size
    except OSError:
        return "", 0
