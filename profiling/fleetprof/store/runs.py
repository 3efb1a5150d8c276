"""The folder of runs: making one, and finding one by its id or tag."""

import contextlib
import os
import secrets
import time
from pathlib import Path

from fleetprof.errors import FleetprofError, UsageError, unwritable
from fleetprof.spec.problems import closest
from fleetprof.store.manifest import MANIFEST, read_header


def new_run(out: Path) -> Path:
    """An empty folder, named by the run's id. Writing its manifest makes it a run."""
    # Random, since it also names folders on hosts that other controllers use.
    folder = out / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise unwritable(out, error, "--out") from None
    with contextlib.suppress(OSError):  # not every file system has links
        link = out / f".latest-{folder.name}"
        link.symlink_to(folder.name)
        link.replace(out / "latest")
    return folder


def list_runs(out: Path) -> list[Path]:
    """The oldest first."""
    found = [path.parent for path in out.glob(f"*/{MANIFEST}") if not path.parent.is_symlink()]
    return sorted(found, key=lambda folder: (_about(folder)[0], folder.name))


def find_run(out: Path, id: str | None) -> Path:
    id = id or "latest"
    for folder in (out / id, Path(id)):
        if (folder / MANIFEST).is_file() and (folder.parent == out or os.sep in id):
            return folder.resolve() if folder.is_symlink() else folder
    runs = list_runs(out)
    if not runs:
        raise UsageError(f"there is no run in {out}. Make one with `run`, or change --out.")
    if id == "latest":
        return runs[-1]
    tags = {_about(folder)[1]: folder for folder in runs}
    if id in tags:
        return tags[id]
    close = closest(id, [*filter(None, tags), *(folder.name for folder in runs)])
    hint = f'Did you mean "{close}"?' if close else "`runs` lists them."
    raise UsageError(f'no run in {out} has the id or tag "{id}". {hint}')


def _about(folder: Path) -> tuple[float, str | None]:
    try:
        manifest = read_header(folder)
    except FleetprofError:
        return 0.0, None
    return manifest["created"], manifest["tag"]
