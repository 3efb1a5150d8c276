"""The build ids of what a process has mapped."""

import os
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.context.mappings import Mapped, mapped_by
from fleetprof.agent.context.pacing import Cache
from fleetprof.agent.unwind.elf import UNREADABLE, Elf


def build_ids(pid: int, known: Cache) -> dict[str, str]:
    """By file name."""
    found = {}
    for one in mapped_by(pid):
        if one.is_code:
            key = one.path, one.inode
            build_id = known.get(key, _build_id, pid, one)
            if build_id:
                found[os.path.basename(one.path)] = build_id
            elif build_id is None:  # another process may be there for longer
                known.forget(key)
    return found


def _build_id(pid: int, mapped: Mapped) -> str | None:
    """Empty if it has none. The file at its path may have been replaced since it was loaded."""
    live = f"map_files/{mapped.start:x}-{mapped.end:x}"
    for place in (f"/proc/{pid}/{one}" for one in ("root" + mapped.path, "exe", live)):
        with suppress(*UNREADABLE):
            if files.has_inode(os.stat(place), mapped.inode) and os.path.isfile(place):
                return _read(place)
    return None


def _read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return Elf(lambda offset, size: os.pread(file.fileno(), size, offset)).build_id() or ""
