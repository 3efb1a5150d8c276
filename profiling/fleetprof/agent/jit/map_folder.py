"""Whether a user's Node could make its map in /tmp. If it cannot, V8 aborts the process."""

import os
import re
import stat
from collections.abc import Container
from contextlib import suppress

from fleetprof.agent import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.protocol.requests import Login

DEFAULT_FLAG = '"--perf-basic-prof-only-functions"'
SHUT, FULL, TAKEN = "shut", "full", "taken"
MAP_NAME = re.compile(r"perf-([1-9]\d*)\.map$")
_LEAST_BYTES, _LEAST_FILES = 32 << 20, 100


def obstacle(user: "Login | None", ours: Container[int], folder: str = "/tmp") -> str | None:
    """`user` is None for our own. The maps of the processes that are `ours` go when they do."""
    uid = user["uid"] if user else os.geteuid()
    try:
        room, names = os.statvfs(folder), os.listdir(folder)
    except OSError:
        return SHUT
    if room.f_flag & os.ST_RDONLY:
        return SHUT
    # A file system that has no limit says 0 for it.
    has_few_files = room.f_files and room.f_favail < _LEAST_FILES
    if has_few_files or (room.f_blocks and room.f_bavail * room.f_frsize < _LEAST_BYTES):
        return FULL
    if not (_can_write_as(user, folder) if user else _can_write(folder)):
        return SHUT
    for found in filter(None, map(MAP_NAME.match, names)):
        with suppress(FileNotFoundError):
            path = f"{folder}/{found.string}"
            if int(found.group(1)) not in ours and not _is_replaceable(os.lstat(path), uid):
                return f"{TAKEN} {found.group(1)}"
    return None


def _is_replaceable(status: os.stat_result, uid: int) -> bool:
    """With fs.protected_regular, not even root may open another's. V8 would follow a link."""
    is_writable = not uid or bool(status.st_mode & stat.S_IWUSR)
    return stat.S_ISREG(status.st_mode) and status.st_uid == uid and is_writable


def _can_write(folder: str) -> bool:
    """Only a trial knows of quotas, access lists and security modules."""
    from tempfile import TemporaryFile

    with suppress(OSError), TemporaryFile(dir=folder) as file:
        files.write_all(file.fileno(), b"\n")
        return True
    return False


def _can_write_as(user: "Login", folder: str) -> bool:
    import tempfile  # noqa: F401  # the user may not be able to read our Python's library

    pid = os.fork()
    if pid:
        return not os.waitpid(pid, 0)[1]
    try:
        os.setgroups(user["groups"])
        os.setgid(user["gid"])
        os.setuid(user["uid"])
        os._exit(0 if _can_write(folder) else 1)
    finally:
        os._exit(1)
