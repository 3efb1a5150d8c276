"""The build ids of what a process has mapped."""

import os
from contextlib import suppress

from fleetprof.agent import roots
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
    proc = f"/proc/{pid}"
    places = [
        (f"{proc}/root", mapped.path),
        ("", f"{proc}/map_files/{mapped.start:x}-{mapped.end:x}"),
    ]
    with suppress(OSError):  # as another file, the program may be on a remote mount
        is_program = undeleted(os.readlink(f"{proc}/exe")) == mapped.path
        places += [("", f"{proc}/exe")] if is_program else []
    for root, path in places:
        with suppress(*UNREADABLE):
            return _read(roots.open_plain(root, path, mapped.inode))
    return None


def _read(fd: int) -> str:
    with open(fd, "rb", buffering=0):
        return Elf(lambda offset, size: os.pread(fd, size, offset)).build_id() or ""
