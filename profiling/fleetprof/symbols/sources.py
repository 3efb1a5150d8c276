"""The source of sampled lines, from this machine's disk or from a server."""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

CONTEXT = 2  # lines on either side
LARGEST = 16 << 20
_LONGEST_LINE = 300


def excerpt(data: bytes, lines: Collection[int]) -> dict[int, str]:
    """Empty if the file is too short to be the right one."""
    whole = data.splitlines()
    if max(lines) > len(whole) or b"\0" in data:
        return {}
    wanted = {near for line in lines for near in range(line - CONTEXT, line + CONTEXT + 1)}
    return {
        line: whole[line - 1].decode(errors="replace")[:_LONGEST_LINE].rstrip()
        for line in sorted(wanted)
        if 0 < line <= len(whole)
    }


def on_disk(file: str, folders: Sequence[Path], home: Path | None) -> Path | None:
    """`home` is the folder that had the debug file, if the user has just named that.

    Only such a file is believed when it names a place elsewhere on the disk.
    """
    for path in _candidates(PurePosixPath(os.path.normpath(file)), folders, home):
        with contextlib.suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size <= LARGEST and os.access(path, os.R_OK):
                return path
    return None


def _candidates(file: PurePosixPath, folders: Sequence[Path], home: Path | None) -> Iterator[Path]:
    if file.is_absolute() and (home or any(map(file.is_relative_to, folders))):
        yield Path(file)
    parts = [part for part in file.parts if part not in ("/", "..")]
    for first in range(len(parts)):
        # A bare `main.c` or `malloc.c` may well be another program's.
        is_bare = 0 < first == len(parts) - 1
        yield from (one.joinpath(*parts[first:]) for one in folders if one == home or not is_bare)
