"""Small files, read and written without the cost of Python's buffered objects."""

from __future__ import annotations

import os


class Refusal(Exception):
    """Something that the host cannot do. The message is for the user, with the remedy."""

    traceback: str | None = None  # if it passes on a bug in another of the agent's processes


def read_bytes(path: str, limit: int = 1 << 22) -> bytes:
    """The start of a file; nothing if it cannot be read."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        data = os.read(fd, min(limit, 65536))
        while data and len(data) < limit:
            more = os.read(fd, min(limit - len(data), 65536))
            if not more:
                break
            data += more
        return data
    except OSError:
        return b""
    finally:
        os.close(fd)


def read(path: str) -> str:
    return os.fsdecode(read_bytes(path)).strip()


def read_number(path: str) -> int | None:
    try:
        return int(read_bytes(path, 64))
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


def tail(path: str, limit: int = 1500) -> str:
    return os.fsdecode(read_from(path, max(0, size(path) - limit), limit)).strip()


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def write(path: str, data: bytes, mode: int = 0o644) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode)
    try:
        write_all(fd, data)
    finally:
        os.close(fd)


def replace(path: str, data: bytes) -> None:
    write(path + ".new", data)
    os.replace(path + ".new", path)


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
    if is_folder(path):
        if os.path.ismount(path):
            raise OSError(16, "something is mounted there", path)
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(path + "/" + name)
    try:
        (os.rmdir if is_folder(path) else os.unlink)(path)
    except FileNotFoundError:
        pass


def explain(error: Exception) -> str:
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        # ENOSPC and EDQUOT
        return text + (". Free some space, or set workdir." if error.errno in (28, 122) else ".")
    if isinstance(error, OSError):
        return str(error)
    return f"fleetprof has a bug: its agent raised {error!r}"


def traceback_of(error: Exception) -> str | None:
    """Only a bug has one."""
    if isinstance(error, Refusal):
        return error.traceback
    if isinstance(error, OSError):
        return None
    import traceback

    return "".join(traceback.format_exception(type(error), error, error.__traceback__))
