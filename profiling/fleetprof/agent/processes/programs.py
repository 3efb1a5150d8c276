"""The name by which a process's program was run. It is always a file's, and never an argument."""

import os
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.roots import status

LONGEST_COMM = 15
_USUAL_FOLDERS = ("/usr/bin", "/usr/sbin", "/usr/local/bin")


def as_run(
    path: str, inode: int, command: str, pid: int, roots: list[str], shunned: tuple[str, ...]
) -> str:
    """Debian's redis-server is a link to redis-check-rdb. A script's name leads to another file.

    Nothing in the folders that are `shunned` is looked at.
    """
    folder, name = os.path.split(path)
    if name[:LONGEST_COMM] == command or path.startswith(shunned):
        return path
    given = procfs.arguments(pid)[0].partition(" ")[0]  # a server may have rewritten it
    names = dict.fromkeys([os.path.basename(given), command])
    usual = [one for one in (folder, *_USUAL_FOLDERS) if not f"{one}/".startswith(shunned)]
    with suppress(OSError):
        near = os.path.join(os.readlink(f"/proc/{pid}/cwd"), os.path.dirname(given))
        if not any(f"{one}/".startswith(shunned) for one in (near, os.path.normpath(near))):
            usual.append(near)
    places = [(root, one) for root in roots for one in usual]
    for name, (root, place) in ((name, place) for name in names if name for place in places):
        with suppress(OSError):
            if files.has_inode(status(root, f"{place}/{name}"), inode):
                return f"{folder}/{name}"
    return path


def whole_name(pid: int, command: str, shunned: tuple[str, ...]) -> str:
    """Of one whose `command` the kernel has cut short, as CPU profiles have it."""
    with suppress(OSError):
        path = os.readlink(f"/proc/{pid}/exe").rsplit(" (deleted)", 1)[0]
        inode = 0 if path.startswith(shunned) else os.stat(f"/proc/{pid}/exe").st_ino
        roots = [f"/proc/{pid}/root", ""]
        name = os.path.basename(as_run(path, inode, command, pid, roots, shunned))
        if name.startswith(command):
            return name
    return command
