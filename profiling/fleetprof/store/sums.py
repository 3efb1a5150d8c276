"""A host's raw files, checked against the sums that they came home with."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from fleetprof.protocol import HOST_UNIT

CHECKSUMS = f"{HOST_UNIT}/checksums.txt"
_LINE = re.compile(r"(\\?)([0-9a-f]{64})  (.+)")
_ESCAPES = {"n": "\n", "r": "\r"}
_EMPTY = hashlib.sha256().hexdigest()
_PIECE = 1 << 18


class Flaws:
    """The files that are not as they came."""

    def __init__(self) -> None:
        self._by_folder = defaultdict[Path, dict[str, str]](dict)
        self.found: dict[str, str] = {}  # what is wrong with each, by its name below the root

    def check(self, root: Path, known: Mapping[str, str]) -> None:
        """`known` are the sums in the manifest, which has only the first of a long list."""
        for name, digest in _sums(root, known):
            if flaw := _flaw(f"{root}/{name}", digest):
                self.found[name] = flaw
                path = root / name
                for folder in path.parents[: name.count("/") + 1]:
                    self._by_folder[folder][str(path.relative_to(folder))] = flaw

    def below(self, folder: Path, is_wanted: Callable[[str], bool]) -> list[str]:
        """A clause for each flawed file there: `stdout is missing`."""
        flawed = self._by_folder.get(folder, {})
        return [f"{name} {flaw}" for name, flaw in flawed.items() if is_wanted(name)]


def _sums(root: Path, known: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    yield from known.items()
    try:
        with (root / CHECKSUMS).open(errors="surrogateescape", newline="\n") as file:
            for escaped, digest, name in (m.groups() for m in map(_LINE.match, file) if m):
                if escaped:  # as sha256sum writes it
                    name = re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), name)
                if name not in known:
                    yield name, digest
    except OSError:
        return  # the list's own sum is among the known ones


def _flaw(path: str, expected: str) -> str | None:
    try:
        # A pipe or a device in its place has no size, and so is never opened.
        if not os.stat(path).st_size:
            return None if expected == _EMPTY else "is empty, and was not when it came"
        digest = hashlib.sha256()
        with open(path, "rb", buffering=0) as file:
            while data := file.read(_PIECE):
                digest.update(data)
    except (FileNotFoundError, NotADirectoryError):
        return "is missing"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    return None if digest.hexdigest() == expected else "does not match its checksum"
