"""A host's raw files, checked against the sums that they came home with."""

import functools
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
LARGE = 16 << 20


class Flaws:
    """The files that are not as they came."""

    def __init__(self) -> None:
        # What is wrong with each; or a way to find out, for a large one that may never be read.
        self._by_folder = defaultdict[Path, dict[str, str | Callable[[], str | None]]](dict)
        self.found: dict[str, str] = {}  # by name below the root

    def check(self, root: Path, known: Mapping[str, str], thorough: bool = True) -> None:
        """`known` are the sums in the manifest, which has only the first of a long list.

        Unless `thorough`, a large file is checked only when `below` asks about it.
        """
        for name, digest in sums_of(root, known):
            file = f"{root}/{name}"
            if not thorough and _is_large(file):
                self._keep(root, name, functools.cache(functools.partial(_flaw, file, digest)))
            elif flaw := _flaw(file, digest):
                self.found[name] = flaw
                self._keep(root, name, flaw)

    def _keep(self, root: Path, name: str, flaw: str | Callable[[], str | None]) -> None:
        path = root / name
        for folder in path.parents[: name.count("/") + 1]:
            self._by_folder[folder][str(path.relative_to(folder))] = flaw

    def below(self, folder: Path, is_wanted: Callable[[str], bool]) -> list[str]:
        """A clause for each flawed file there: `stdout is missing`."""
        wanted = (pair for pair in self._by_folder.get(folder, {}).items() if is_wanted(pair[0]))
        flaws = ((name, flaw if isinstance(flaw, str) else flaw()) for name, flaw in wanted)
        return [f"{name} {flaw}" for name, flaw in flaws if flaw]


def _is_large(path: str) -> bool:
    try:
        return os.stat(path).st_size > LARGE
    except OSError:
        return False


def sums_of(root: Path, known: Mapping[str, str]) -> Iterator[tuple[str, str]]:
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
