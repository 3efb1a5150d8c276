"""The folder of runs: making one, and finding one by its id, tag or commit."""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from fleetprof.errors import FleetprofError, UsageError, unwritable
from fleetprof.spec.problems import closest
from fleetprof.store.manifest import MANIFEST, read_header

SHORTEST_ID = 6  # the random part
PRUNED = re.compile(r"\.pruned-[0-9a-f]{16}")  # the folder of a run that is being deleted


class AmbiguousRunError(UsageError):
    """A name fits several runs."""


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
    return _distinct(run_folders(out))


def run_folders(out: Path) -> list[Path]:
    """With copies, and in no order."""
    folders = (path.parent for path in out.glob(f"*/{MANIFEST}"))
    return [one for one in folders if not (one.is_symlink() or PRUNED.fullmatch(one.name))]


def has_tag(about: About, glob: str) -> bool:
    return about.tag is not None and (about.tag == glob or fnmatchcase(about.tag, glob))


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


def find_run(out: Path, id: str | Path | None) -> Path:
    """A Path is first taken for a folder. So is text with a slash; other text only at the last."""
    if isinstance(id, Path) and _is_run(id):
        return _followed(id)
    id = str(id or "latest")
    is_stale = id == "latest" and not (out / id).is_symlink()
    if not is_stale and (out / id).parent == out and _is_run(out / id):
        return _followed(out / id)
    typed = Path(os.path.expanduser(id))
    if os.sep in id and _is_run(typed):
        return _followed(typed)
    about = runs_in(out)
    if id == "latest" and about:
        return list(about)[-1]
    tags = {name: folder for folder, one in about.items() for name in (one.id, one.tag)}
    if found := tags.get(id) or _by_part(about, id):
        return found
    if _is_run(typed):
        return _followed(typed)
    if os.sep in id or (os.path.isdir(typed) and not about):
        lack = f"has no {MANIFEST}" if os.path.isdir(typed) else "is no folder"
        if not any(tag and os.sep in tag for tag in tags):
            raise UsageError(f"{id} {lack}, so it is no run. Give a run's own folder, or its id.")
    some_runs_in(out)
    close = closest(id, list(filter(None, tags)))
    hint = f'Did you mean "{close}"?' if close else "`runs` lists them."
    if any(one.id.endswith(id) for one in about.values()):
        hint = f"Give at least the last {SHORTEST_ID} characters of an id."
    raise UsageError(f'no run in {out} has the id, tag or commit "{id}". {hint}')


def _is_run(folder: Path) -> bool:
    return os.path.isfile(folder / MANIFEST)


def _followed(folder: Path) -> Path:
    """Under a name of its own, which `.` and `latest` are not."""
    return folder.resolve() if folder.is_symlink() or folder.name in ("", "..") else folder


def _by_part(about: dict[Path, About], text: str) -> Path | None:
    """The newest run of the commit that this begins, or the run whose id it ends."""
    commits = {one.commit: folder for folder, one in about.items() if _names(text, one.commit)}
    if text in commits:
        return commits[text]
    fits = {f"the commit {commit}": folder for commit, folder in commits.items()}
    fits |= {f"the run {one.id}": folder for folder, one in about.items() if ends(text, one.id)}
    if len(set(fits.values())) > 1:
        raise ambiguous(text, fits)
    return next(iter(fits.values()), None)


def ends(text: str, id: str) -> bool:
    return len(text) >= SHORTEST_ID and id.endswith(text)


def ambiguous(text: str, meanings: Iterable[str]) -> AmbiguousRunError:
    return AmbiguousRunError(f'"{text}" fits {" and ".join(meanings)}. Give more of it.')


def _names(text: str, commit: str | None) -> bool:
    """As git does, take the start of a hash for the whole."""
    return commit is not None and (text == commit or (len(text) >= 7 and commit.startswith(text)))


def _about(folder: Path) -> About:
    try:
        manifest = read_header(folder)
    except FleetprofError:
        return About(0.0, folder.name, None)
    return About(manifest["created"], manifest["id"], manifest["tag"], manifest.get("commit"))
