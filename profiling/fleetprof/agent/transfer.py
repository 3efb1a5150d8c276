"""Files as checksummed pieces. Both ends use this, in both directions."""

from __future__ import annotations

import os
import stat
import sys

from . import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .wire import Message

_DEEPEST = 64
_EMPTY = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
_PIECE = 1 << 18  # small enough to stay in the CPU's cache from one copy to the next
_SMALL = 1 << 18
_LEAST_COST = 256  # bytes charged for any file, so that empty ones are not free


def _sha256(size: float = float("inf")) -> Any:
    """OpenSSL's is much faster, but takes longer to load than a small file takes without it."""
    if size < _SMALL and "hashlib" not in sys.modules:
        try:
            return __import__("_sha256" if sys.version_info[1] < 12 else "_sha2").sha256()
        except ImportError:
            pass
    import hashlib

    return hashlib.sha256()


def walk(path: str, name: str, follow: bool = False) -> Iterator[tuple[str, str, os.stat_result]]:
    """(path, name, status) of each plain file and empty folder at or below `path`."""
    try:
        status = os.stat(path, follow_symlinks=follow)
    except FileNotFoundError:
        return
    if stat.S_ISREG(status.st_mode):
        yield path, name, status
    elif stat.S_ISDIR(status.st_mode) and name.count("/") < _DEEPEST - 1:
        inside = sorted(os.listdir(path))
        if name and not inside:
            yield path, name, status
        for entry in inside:
            yield from walk(path + "/" + entry, name + "/" + entry if name else entry, follow)


def pieces(path: str, name: str, status: os.stat_result) -> Iterator[tuple[Message, bytes]]:
    if stat.S_ISDIR(status.st_mode):
        yield {"folder": name}, b""
        return
    digest, left = _sha256(status.st_size), status.st_size
    with open(path, "rb", buffering=0) as file:
        while True:
            data = file.read(min(left, _PIECE))
            digest.update(data)
            left -= len(data)
            if not data or not left:
                break
            yield {"file": name}, data
    yield {"file": name, "sha256": digest.hexdigest(), "mode": status.st_mode & 0o777}, data


def checksum(path: str) -> str:
    digest = _sha256()
    with open(path, "rb", buffering=0) as file:
        for data in iter(lambda: file.read(_PIECE), b""):
            digest.update(data)
    return str(digest.hexdigest())


def is_inside(name: object) -> bool:
    if not isinstance(name, str) or "\0" in name or name.count("/") >= _DEEPEST:
        return False
    return not {"", ".", ".."}.intersection(name.split("/"))


class Receiver:
    """Writes pieces below `root`. A file gets its name only once its checksum holds.

    The sender is not trusted: a bad name, checksum or total raises ValueError.
    """

    def __init__(self, root: str, limit: float = float("inf")) -> None:
        self._root, self._room = root, limit
        self._made = ""
        self._name: str | None = None
        self._fd = -1
        self._digest = _sha256()

    def take(self, message: Message, payload: bytes) -> bool:
        """Whether this piece completed a file."""
        name: str = message["file"] if "file" in message else message["folder"]
        if not is_inside(name) or self._name not in (None, name):
            raise ValueError(f"a file has the unsafe name {str(name)[:200]!r}")
        self._room -= max(len(payload), _LEAST_COST)
        if self._room < 0:
            raise ValueError("the files are larger than max_bytes allows")
        if "file" not in message:
            self._make(name)
            return False
        path = self._root + "/" + name
        part = os.path.dirname(path) + "/.fleetprof-part"
        if self._name is None:
            self._make(os.path.dirname(name))
            if not payload and message.get("sha256") == _EMPTY:  # it cannot be cut short
                files.write(path, b"", 0o666)
                return True
            self._fd = os.open(part, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o666)
            self._name, self._digest = name, _sha256()
        self._digest.update(payload)
        files.write_all(self._fd, payload)
        if "sha256" not in message:
            return False
        if message["sha256"] != self._digest.hexdigest():
            raise ValueError(f"{name} does not match its checksum")
        mode = message.get("mode")
        if isinstance(mode, int) and mode & 0o100:
            os.fchmod(self._fd, 0o755)
        self._name = None
        os.close(self._fd)
        os.replace(part, path)
        return True

    def abandon(self) -> None:
        if self._name is not None:
            folder, self._name = os.path.dirname(self._root + "/" + self._name), None
            os.close(self._fd)
            files.remove(folder + "/.fleetprof-part")

    def _make(self, folder: str) -> None:
        if folder == self._made:
            return
        path = self._root
        for part in filter(None, folder.split("/")):
            path += "/" + part
            try:
                os.mkdir(path)
            except FileExistsError:
                if not files.is_folder(path):
                    raise ValueError(f"{folder} is not a plain folder") from None
        self._made = folder
