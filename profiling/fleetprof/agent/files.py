"""Reading, writing and removing files."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from fleetprof.protocol import wire
from fleetprof.protocol.onhost import Json

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
O_PATH = 0o10000000  # a Python that was built on an old system has no name for it


def read_bytes(path: str) -> bytes:
    """With half the system calls of `open`, since a window's edge waits for some thirty files."""
    fd, pieces = os.open(path, os.O_RDONLY), []
    try:
        while True:
            pieces.append(os.read(fd, 65536))
            if not pieces[-1]:
                return b"".join(pieces)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(fd)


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


def has_inode(status: os.stat_result, inode: int) -> bool:
    """One that the kernel gave for a mapping. Overlay file systems add bits to the number."""
    return not (status.st_ino ^ inode) & 0xFFFFFFFF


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


def below(path: str, may_unlock: bool = False) -> Iterator[tuple[int, str, os.stat_result]]:
    """(its folder's descriptor, name, status) of all in a tree, each folder after its contents.

    Any depth costs one descriptor, and no path is ever spelt out. No link is followed, and no
    mount is entered. Nor is a folder that is shut, unless we own it and `may_unlock` it.
    """
    fd = _enter(path, None, may_unlock)
    if fd is None:
        return
    try:
        levels = [("", os.fstat(fd), os.listdir(fd))]
        while levels[-1][2] or len(levels) > 1:
            if not levels[-1][2]:
                name, status, _ = levels.pop()
                inner, fd = fd, os.open("..", _FOLDER, dir_fd=fd)
                os.close(inner)
                if not os.path.samestat(os.fstat(fd), levels[-1][1]):
                    raise OSError(errno.EBUSY, "a folder in it has just been moved", path)
                yield fd, name, status
                continue
            name = levels[-1][2].pop()
            try:
                status = os.lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            is_plain = stat.S_ISDIR(status.st_mode) and not _is_mount(fd, name, status)
            entered = _enter(name, fd, may_unlock) if is_plain else None
            if entered is None:
                yield fd, name, status
            else:
                os.close(fd)
                fd = entered
                levels.append((name, status, os.listdir(fd)))
    finally:
        os.close(fd)


def _is_mount(folder: int, name: str, status: os.stat_result) -> bool:
    """The device does not tell: a bind mount has the same, and a subvolume has another."""

    def mount_of(fd: int) -> list[bytes]:
        return peek(f"/proc/self/fdinfo/{fd}").partition(b"mnt_id:")[2].split()[:1]

    try:
        fd = os.open(name, O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    except FileNotFoundError:
        return False
    try:
        mount = mount_of(fd)  # Linux tells from 3.15 on
        return mount != mount_of(folder) if mount else status.st_dev != os.fstat(folder).st_dev
    finally:
        os.close(fd)


def _enter(name: str, folder: int | None, may_unlock: bool) -> int | None:
    try:
        if may_unlock and not os.access(name, os.R_OK | os.W_OK | os.X_OK, dir_fd=folder):
            os.chmod(name, 0o700, dir_fd=folder)
        # One that can be listed but not searched would not let us out again.
        if os.access(name, os.X_OK, dir_fd=folder):
            return os.open(name, _FOLDER, dir_fd=folder)
    except (PermissionError, FileNotFoundError):
        pass
    return None


def tree_size(path: str) -> int:
    if not is_folder(path):
        return size(path)
    return sum(status.st_size for _, _, status in below(path) if stat.S_ISREG(status.st_mode))


def remove(path: str) -> None:
    """Remove a file, or as much of a tree as can be. The first failure is then raised."""
    if not is_folder(path):
        with suppress(FileNotFoundError):
            os.unlink(path)
        return
    with suppress(OSError):
        os.rmdir(path)  # in /sys this is the only way: the files go with their folder
        return
    if os.path.ismount(path):
        raise OSError(errno.EBUSY, "something is mounted there", path)
    failure = None
    for fd, name, status in below(path, may_unlock=True):
        try:
            (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=fd)
        except FileNotFoundError:
            pass
        except OSError as error:
            # A folder that is still full is one that we could not enter.
            code = errno.EACCES if error.errno == errno.ENOTEMPTY else error.errno or 0
            failure = failure or OSError(code, os.strerror(code), name)
    if failure:
        raise failure
    with suppress(FileNotFoundError):
        os.rmdir(path)
