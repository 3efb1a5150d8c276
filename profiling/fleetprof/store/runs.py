"""The folder of runs: making one, and finding one by its id, tag or commit."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fleetprof.errors import FleetprofError, UsageError, unwritable
from fleetprof.spec.problems import closest
from fleetprof.store.manifest import MANIFEST, read_header


class About(NamedTuple):
    created: float
    id: str
    tag: str | None
    commit: str | None = None


def new_run(out: Path) -> Path:
    """An empty folder, named by the run's id. Writing its manifest makes it a run."""
    # Random, since it also names folders on hosts that other controllers use.
    folder = out / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise unwritable(out, error, "--out") from None
    mark_latest(folder)
    return folder


def mark_latest(folder: Path) -> None:
    latest, link = folder.with_name("latest"), folder.with_name(f".latest-{folder.name}")
    with contextlib.suppress(OSError):  # not every file system has links
        _set_aside(latest)
        link.symlink_to(folder.name)
        link.replace(latest)


def _set_aside(latest: Path) -> None:
    """`zip -r` and `cp -rL` make a folder of the link. It may be the only copy of its run."""
    if latest.is_dir() and not latest.is_symlink():
        place = latest.with_name(Path(_about(latest).id).name)
        latest.rename(f"{place}-copy-{secrets.token_hex(3)}" if place.exists() else place)


def list_runs(out: Path) -> list[Path]:
    return list(runs_in(out))


def runs_in(out: Path) -> dict[Path, About]:
    """The oldest first."""
    return _distinct(p.parent for p in out.glob(f"*/{MANIFEST}") if not p.parent.is_symlink())


def some_runs_in(out: Path) -> dict[Path, About]:
    if runs := runs_in(out):
        return runs
    raise UsageError(f"there is no run in {out}. Make one with `run`, or change --out.")


def once_each(folders: Iterable[Path]) -> list[Path]:
    """Without further copies of a run."""
    kept = _distinct(folders := list(dict.fromkeys(folders)))
    return [folder for folder in folders if folder in kept]


def _distinct(folders: Iterable[Path]) -> dict[Path, About]:
    """The oldest first. Of several copies, the one that is named by the id stands."""
    about = {folder: _about(folder) for folder in folders}
    found: dict[str, Path] = {}
    for folder in sorted(about, key=lambda one: (about[one].created, one.name)):
        id = about[folder].id
        found[id] = folder if folder.name == id else found.get(id, folder)
    return {folder: about[folder] for folder in found.values()}


def find_run(out: Path, id: str | None) -> Path:
    id = id or "latest"
    is_stale = id == "latest" and not (out / id).is_symlink()
    for folder in () if is_stale else (out / id, Path(id)):
        if (folder / MANIFEST).is_file() and (folder.parent == out or os.sep in id):
            return folder.resolve() if folder.is_symlink() else folder
    about = some_runs_in(out)
    if id == "latest":
        return list(about)[-1]
    tags = {name: folder for folder, one in about.items() for name in (one.id, one.tag)}
    if id in tags:
        return tags[id]
    if of_commit := [folder for folder, one in about.items() if _names(id, one.commit)]:
        return of_commit[-1]
    # The random part of an id, or more of its end.
    ending = {
        one.id: folder for folder, one in about.items() if len(id) >= 6 and one.id.endswith(id)
    }
    if len(ending) > 1:
        raise UsageError(f'"{id}" is the end of {" and ".join(ending)}. Give the whole id.')
    if ending:
        return ending.popitem()[1]
    close = closest(id, list(filter(None, tags)))
    hint = f'Did you mean "{close}"?' if close else "`runs` lists them."
    raise UsageError(f'no run in {out} has the id, tag or commit "{id}". {hint}')


def _names(text: str, commit: str | None) -> bool:
    """As git does, take the start of a hash for the whole."""
    return commit is not None and (text == commit or (len(text) >= 7 and commit.startswith(text)))


def _about(folder: Path) -> About:
    try:
        manifest = read_header(folder)
    except FleetprofError:
        return About(0.0, folder.name, None)
    return About(manifest["created"], manifest["id"], manifest["tag"], manifest.get("commit"))
