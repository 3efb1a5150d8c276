"""Reading, writing and removing files."""

import errno
import os
from contextlib import suppress

from fleetprof.protocol import wire
from fleetprof.protocol.onhost import Json


def read_bytes(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def read_record(path: str) -> Json:
    """A message that the agent saved. None if it was cut short as it wrote, or before."""
    try:
        return wire.decode(read_bytes(path))
    except (FileNotFoundError, ValueError):
        return None


def peek(path: str) -> bytes:
    """Empty if it cannot be read: in /proc and /sys, what is gone or hidden is no fault."""
    try:
        return read_bytes(path)
    except OSError:
        return b""


def peek_text(path: str) -> str:
    return os.fsdecode(peek(path)).strip()


def peek_number(path: str) -> int | None:
    try:
        return int(peek(path))
    except ValueError:
        return None


def read_from(path: str, offset: int, limit: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            file.seek(offset)
            return file.read(limit)
    except OSError:
        return b""


def size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0


def free_bytes(folder: str) -> int:
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize


def tail(path: str, limit: int = 300) -> str:
    return os.fsdecode(read_from(path, max(0, size(path) - limit), limit)).strip()


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def write(path: str, data: bytes, mode: int = 0o644) -> None:
    with open(
        os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode), "wb"
    ) as f:
        f.write(data)


def appender(path: str) -> int:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o644)
    if "SUDO_UID" in os.environ and not os.geteuid():
        # An app that drops back to the login user may open /dev/stdout again.
        folder = os.stat(os.path.dirname(path))
        os.fchown(fd, folder.st_uid, folder.st_gid)
    return fd


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def tree_size(path: str) -> int:
    if is_folder(path):
        return sum(tree_size(path + "/" + name) for name in names_in(path))
    return size(path)


def remove(path: str) -> None:
    """Remove a file or a tree. No link is followed, and no mount is entered."""
    if not is_folder(path):
        with suppress(FileNotFoundError):
            os.unlink(path)
        return
    with suppress(OSError):
        os.rmdir(path)  # in /sys this is the only way: the files go with their folder
        return
    if os.path.ismount(path):
        raise OSError(errno.EBUSY, "something is mounted there", path)
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(path, 0o700)
    for name in os.listdir(path):
        remove(path + "/" + name)
    with suppress(FileNotFoundError):
        os.rmdir(path)
