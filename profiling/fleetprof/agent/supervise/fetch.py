"""Putting the files that an app's `fetch` names among its results."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.protocol import transfer

# What earlier rounds took, so that a file is not also filed under a round that did not write it.
_taken: dict[str, tuple[int, int, int]] = {}


def gather(source: str, patterns: list[str], results: str, may_change: bool) -> list[str]:
    """Returns the patterns that gave nothing, and the files that could not be had, with why."""
    missed, done = [], set()
    ours, real = set(os.listdir(results)), os.path.realpath(source) + "/"
    for pattern in patterns:
        has_matched = False
        for path, name in _matches(source, pattern):
            if name in done:
                has_matched = True
                continue
            status = os.stat(path)
            version = (status.st_ino, status.st_size, status.st_mtime_ns)
            if _taken.get(f"{source}/{name}") == version:
                continue
            has_matched, _taken[f"{source}/{name}"] = True, version
            done.add(name)
            target = os.path.join(
                results, "fetched" if name.partition("/")[0] in ours else "", name
            )
            try:
                _place(path, target, may_change, is_ours=path.startswith(real))
            except OSError as error:
                missed.append(f"{name} ({error.strerror})")
        if not has_matched:
            missed.append(pattern)
    return missed


def _matches(source: str, pattern: str) -> Iterator[tuple[str, str]]:
    for match in glob.glob(os.path.join(glob.escape(source), pattern), recursive=True):
        name = os.path.relpath(match, source)
        if name.startswith("../"):
            continue
        if os.path.isfile(match):
            yield os.path.realpath(match), name
        for folder, _, names in os.walk(match):
            for path in filter(os.path.isfile, (os.path.join(folder, one) for one in names)):
                if transfer.is_inside(os.path.relpath(path, source)):
                    yield os.path.realpath(path), os.path.relpath(path, source)


def _place(path: str, target: str, may_change: bool, is_ours: bool) -> None:
    """A link needs neither time nor room. A copy is safe from later writes."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if is_ours and not may_change and "SUDO_UID" not in os.environ:
        with suppress(OSError):
            return os.link(path, target)
    try:
        shutil.copy2(path, target)
    except OSError:
        files.remove(target)
        if not is_ours:
            raise
        os.link(path, target)
