"""The user's project: the folder of their `tasks.py`, with `hosts/`, `templates/` and `runs/`."""

import contextlib
import os
from pathlib import Path

RUNS = "runs"


def project_of(folder: Path) -> Path | None:
    """The nearest folder, at or above this one, whose Invoke tasks use fleetprof."""
    folder = Path(os.path.abspath(folder))
    for place in (folder, *folder.parents):
        for tasks in (place / "tasks.py", place / "tasks/__init__.py"):
            with contextlib.suppress(OSError):
                # Anyone may put a tasks.py in /tmp, and templates beside it that we would run.
                is_trusted = tasks.stat().st_uid in (os.getuid(), folder.stat().st_uid)
                if is_trusted and tasks.is_file() and b"fleetprof" in tasks.read_bytes():
                    return place
    return None


def project_here() -> Path | None:
    """As a path from the current folder, which is how messages give it."""
    found = project_of(Path())
    return found and Path(os.path.relpath(found))


def runs_folder(out: str | os.PathLike[str] | None) -> Path:
    """The one given, or else the project's, unless the current folder has runs of its own."""
    if out is not None:
        return Path(out)
    has_own = any(Path(RUNS).glob("*/manifest.json"))
    return Path(RUNS) if has_own else (project_here() or Path()) / RUNS
