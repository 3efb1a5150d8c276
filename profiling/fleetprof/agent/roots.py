"""Opening files as another process sees them.

Below /proc/PID/root, the kernel still follows an absolute link from our own root. So a container's
links would lead astray, and to whichever of the host's files it chose.
"""

import errno
import os
import stat

from fleetprof.agent.files import O_PATH, has_inode

_MOST_LINKS, _MOST_DEPTH = 40, 200


def locate(root: str, path: str) -> int:
    """A descriptor that only stands for the file, which is not opened. Raises OSError.

    No link and no `..` leads out of `root`. With none, the path is our own.
    """
    if not root:
        return os.open(path, O_PATH)
    trail, names, links = [os.open(root, O_PATH | os.O_DIRECTORY)], path.split("/")[::-1], 0
    try:
        while names:
            name = names.pop()
            if name == ".." and len(trail) > 1:
                os.close(trail.pop())
            elif name not in ("", ".", ".."):
                trail.append(_step(trail[-1], name))
                if stat.S_ISLNK(os.fstat(trail[-1]).st_mode):
                    os.close(trail.pop())
                    target, links = os.readlink(name, dir_fd=trail[-1]), links + 1
                    names += target.split("/")[::-1]
                    while target.startswith("/") and len(trail) > 1:
                        os.close(trail.pop())
                if links > _MOST_LINKS or len(trail) > _MOST_DEPTH:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        return trail.pop()
    finally:
        for fd in trail:
            os.close(fd)


def _step(folder: int, name: str) -> int:
    try:  # only when it is asked for as a folder is an automount mounted
        return os.open(name, O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY, dir_fd=folder)
    except NotADirectoryError:
        return os.open(name, O_PATH | os.O_NOFOLLOW, dir_fd=folder)


def status(root: str, path: str) -> os.stat_result:
    fd = locate(root, path)
    try:
        return os.fstat(fd)
    finally:
        os.close(fd)


def open_plain(root: str, path: str, inode: int | None = None) -> int:
    """For reading. Raises OSError if it is no plain file, or has another inode."""
    return _opened(locate(root, path), os.O_RDONLY, inode)


def open_unless_link(path: str, mode: int) -> int:
    """The same for a path of ours whose last part must be no link."""
    return _opened(os.open(path, O_PATH | os.O_NOFOLLOW), mode, None)


def _opened(located: int, mode: int, inode: int | None) -> int:
    """Merely opening a device or a FIFO may do something, or wait."""
    try:
        found = os.fstat(located)
        if not (stat.S_ISREG(found.st_mode) and (inode is None or has_inode(found, inode))):
            raise FileNotFoundError(errno.ENOENT, "no such plain file")
        return os.open(f"/proc/self/fd/{located}", mode | os.O_NONBLOCK)
    finally:
        os.close(located)
