"""The build ids of what a process has mapped."""

import os
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.context.mappings import Mapped, mapped_by, undeleted
from fleetprof.agent.context.mounts import remote_folders
from fleetprof.agent.context.pacing import Cache
from fleetprof.agent.unwind.elf import UNREADABLE, Elf


def build_ids(pid: int, known: Cache) -> dict[str, str]:
    """By file name. Those on a remote mount are left out."""
    found, remote = {}, remote_folders(pid)
    for one in mapped_by(pid):
        if one.is_code and not one.path.startswith(remote):
            key = one.path, one.inode
            build_id = known.get(key, _build_id, pid, one)
            if build_id:
                found[os.path.basename(one.path)] = build_id
            elif build_id is None:  # another process may be there for longer
                known.forget(key)
    return found


def _build_id(pid: int, mapped: Mapped) -> str | None:
    """Empty if it has none. The file at its path may have been replaced since it was loaded."""
    places = ["root" + mapped.path, f"map_files/{mapped.start:x}-{mapped.end:x}"]
    with suppress(OSError):  # as another file, the program may be on a remote mount
        places += ["exe"] if undeleted(os.readlink(f"/proc/{pid}/exe")) == mapped.path else []
    for place in (f"/proc/{pid}/{one}" for one in places):
        with suppress(*UNREADABLE):
            if files.has_inode(os.stat(place), mapped.inode) and os.path.isfile(place):
                return _read(place)
    return None


def _read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return Elf(lambda offset, size: os.pread(file.fileno(), size, offset)).build_id() or ""
