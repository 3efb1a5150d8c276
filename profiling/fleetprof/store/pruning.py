"""Deleting local runs: which may go, and a removal that leaves no half of one."""

import contextlib
import os
import re
import secrets
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fleetprof.errors import FleetprofError
from fleetprof.store.entries import Collected, HostChange, HostTrouble
from fleetprof.store.homecoming import holds_more, last_removal
from fleetprof.store.log import Log, RunLock, has_controller, log_path
from fleetprof.store.manifest import MANIFEST, Header, read_header, read_manifest
from fleetprof.store.runs import PRUNED, list_runs, mark_latest, run_folders
from fleetprof.text import by_outcome

_FOLLOWED = "its controller is alive. `collect` finishes the run."


@dataclass
class Fate:
    id: str
    folder: str
    bytes: int = 0  # freed on the disk
    reason: str | None = None  # why it is still there


@dataclass
class Pruned:
    deleted: list[Fate] = field(default_factory=list)
    spared: list[Fate] = field(default_factory=list)
    failed: list[Fate] = field(default_factory=list)
    kept: int = 0  # too new to go


def prune(out: Path, keep: int, before: float | None, dry: bool) -> Pruned:
    """Delete the runs that are not among the `keep` newest, and were made `before` this time."""
    pruned, headers = Pruned(), {}
    for folder in sorted(run_folders(out)):
        try:
            headers[folder] = read_header(folder)
        except FleetprofError as error:
            pruned.spared.append(Fate(folder.name, str(folder), reason=error.problems[0]))
    old = _old(headers, keep, before)
    pruned.kept = len(headers) - len(old)
    entries = sorted(out.iterdir()) if out.is_dir() else []
    linked = _linked(entries, headers)
    remains = [p for p in entries if PRUNED.fullmatch(p.name) and p.is_dir() and not p.is_symlink()]
    for folder in remains + old:
        fate = Fate(headers[folder]["id"] if folder in headers else folder.name, str(folder))
        try:
            if folder in headers:
                fate.reason = _wish_for(folder, fate.id, linked) or _need_for(folder)
            if not fate.reason:
                _delete(folder, fate, dry)
        except OSError as error:
            fate.reason = f"{error.filename or folder}: {error.strerror}. Mend that, then `prune`."
            pruned.failed.append(fate)
        else:
            (pruned.spared if fate.reason else pruned.deleted).append(fate)
    return pruned


def _old(headers: dict[Path, Header], keep: int, before: float | None) -> list[Path]:
    """The oldest first. Copies of a run count once."""
    folders = sorted(headers, key=lambda one: (headers[one]["created"], headers[one]["id"]))
    newest = set(list(dict.fromkeys(headers[one]["id"] for one in reversed(folders)))[:keep])
    return [
        folder
        for folder in folders
        if headers[folder]["id"] not in newest
        and (before is None or headers[folder]["created"] < before)
    ]


def _linked(entries: list[Path], runs: Collection[Path]) -> dict[Path, Path]:
    """Each place that one of the user's links leads to or into, with that link."""
    own = [p for p in entries if p.name != "latest" and p not in runs]
    folders = [p for p in own if not p.is_symlink() and not PRUNED.fullmatch(p.name)]
    below = (Path(top, n) for p in folders for top, dirs, files in os.walk(p) for n in dirs + files)
    targets = {p: Path(os.path.realpath(p)) for p in (*own, *below) if os.path.islink(p)}
    return {place: link for link, to in targets.items() for place in (to, *to.parents)}


def _wish_for(folder: Path, id: str, linked: dict[Path, Path]) -> str | None:
    """What shows that the user means to keep the run."""
    if link := linked.get(Path(os.path.realpath(folder))):
        return f"the link {link} leads to it."
    # The others are what a copy of the whole folder makes of the link `latest`.
    if not re.fullmatch(rf"{re.escape(id)}(-copy-[0-9a-f]{{6}})?|latest", folder.name):
        return f"it is run {id}, renamed or copied. Delete the folder yourself."
    return None


def _need_for(folder: Path) -> str | None:
    """Why the run has to stay, if it does."""
    if has_controller(folder):
        return _FOLLOWED
    try:
        manifest = read_manifest(folder)
    except FleetprofError as error:
        return error.problems[0]
    log, hosts = Log(folder), manifest["hosts"] if manifest else {}
    # One that was unreachable got nothing. One with no folder has a part that is yet to be found.
    used = [name for name, host in hosts.items() if "unreachable" not in host or not host["folder"]]
    if held := [(host, why) for host in used if (why := _held_by(log, host))]:
        return " ".join(by_outcome(held))
    return None if os.access(folder, os.W_OK) else "its folder is read-only."


def _held_by(log: Log, host: str) -> str | None:
    if (removal := last_removal(log, host)) and removal["e"] in ("removed", "gone"):
        return None
    if not (collected := log.all(Collected, host)):
        if any(one["lost"] for one in log.all(HostTrouble, host)):
            return "it was lost, and may still have its data. `collect` tries again."
        return "its data has not been collected. `collect` fetches it."
    if holds_more(collected[-1]):
        return "files were left behind there. `collect` fetches them, and `clean` deletes them."
    if any(one["e"] == "borrowed" for one in log.all(HostChange, host)):
        return "it keeps its copy for whoever started the run. `clean --force` removes that."
    return "its copy of the run has not been removed. `clean` removes it."


def _delete(folder: Path, fate: Fate, dry: bool) -> None:
    size = _size(folder)
    if not dry:
        doomed = folder if PRUNED.fullmatch(folder.name) else _withdraw(folder)
        if doomed is None:
            fate.reason = _FOLLOWED
            return
        _mend_latest(folder.parent)
        _remove(doomed)
    fate.bytes = size


def _withdraw(folder: Path) -> Path | None:
    """In one step, it is a run no more. None if a `collect` has just taken it up."""
    with contextlib.ExitStack() as stack:
        if log_path(folder).exists():  # an import has no log, and no controller
            stack.callback((lock := RunLock(folder)).release)
            if not lock.acquire():
                return None
        return folder.rename(folder.with_name(f".pruned-{secrets.token_hex(8)}"))


def _mend_latest(out: Path) -> None:
    if (latest := out / "latest").is_symlink() and not latest.exists():
        if runs := list_runs(out):
            mark_latest(runs[-1])
        else:
            latest.unlink()


def _remove(folder: Path) -> None:
    (folder / MANIFEST).unlink(missing_ok=True)  # first, so that no `--run` opens the rest
    for path, status in _walk(folder):
        if stat.S_ISDIR(status.st_mode) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(path, stat.S_IRWXU)  # fetched folders keep the modes that they had
    shutil.rmtree(folder)


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Each folder comes before it is entered. No link is followed."""
    yield str(folder), folder.lstat()
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            yield (path := os.path.join(parent, name)), os.lstat(path)


def _size(folder: Path) -> int:
    """A file that has a hard link elsewhere frees nothing."""
    seen, size = Counter[int](), 0
    for _, status in _walk(folder):
        seen[status.st_ino] += 1
        if stat.S_ISDIR(status.st_mode) or seen[status.st_ino] == status.st_nlink:
            size += status.st_blocks * 512
    return size
