"""Files as checksummed pieces. Both ends use this, in both directions."""

import hashlib
import os
import stat
from collections.abc import Iterator

from fleetprof.protocol.replies import Piece

_DEEPEST = 64
DEEPEST, LONGEST_NAME = 200, 2048
_EMPTY = hashlib.sha256().hexdigest()
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
_PIECE = 1 << 18  # small enough to stay in the CPU's cache from one copy to the next
_LEAST_COST = 256  # bytes charged for any file, so that empty ones are not free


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


def pieces(path: str, name: str, status: os.stat_result) -> Iterator[tuple[Piece, bytes]]:
    if stat.S_ISDIR(status.st_mode):
        yield {"e": "folder", "folder": name}, b""
        return
    digest, left, mode = hashlib.sha256(), status.st_size, status.st_mode & 0o777
    with open(path, "rb", buffering=0) as file:
        while True:
            data = file.read(min(left, _PIECE))
            digest.update(data)
            left -= len(data)
            if not data or not left:
                break
            yield {"e": "file", "file": name, "sha256": None, "mode": mode}, data
    yield {"e": "file", "file": name, "sha256": digest.hexdigest(), "mode": mode}, data


def checksum(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        for data in iter(lambda: file.read(_PIECE), b""):
            digest.update(data)
    return digest.hexdigest()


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
        self._digest = hashlib.sha256()

    def take(self, piece: Piece, payload: bytes) -> bool:
        """Whether this piece completed a file."""
        name = piece["file"] if piece["e"] == "file" else piece["folder"]
        if not is_inside(name) or self._name not in (None, name):
            raise ValueError(f"a file has the unsafe name {str(name)[:200]!r}")
        self._room -= max(len(payload), _LEAST_COST)
        if self._room < 0:
            raise ValueError("the files are larger than max_bytes allows")
        if piece["e"] == "folder":
            self._make(name)
            return False
        path = self._root + "/" + name
        part = os.path.dirname(path) + "/.fleetprof-part"
        if self._name is None:
            self._make(os.path.dirname(name))
            if not payload and piece["sha256"] == _EMPTY:  # it cannot be cut short
                os.close(os.open(path, _NEW_FILE, 0o666))
                return True
            self._fd = os.open(part, _NEW_FILE, 0o666)
            self._name, self._digest = name, hashlib.sha256()
        self._digest.update(payload)
        while payload:
            payload = payload[os.write(self._fd, payload) :]
        if piece["sha256"] is None:
            return False
        if piece["sha256"] != self._digest.hexdigest():
            raise ValueError(f"{name} does not match its checksum")
        if piece["mode"] & 0o100:
            os.fchmod(self._fd, 0o755)
        self._name = None
        os.close(self._fd)
        os.replace(part, path)
        return True

    def abandon(self) -> None:
        if self._name is not None:
            folder, self._name = os.path.dirname(self._root + "/" + self._name), None
            os.close(self._fd)
            os.unlink(folder + "/.fleetprof-part")

    def _make(self, folder: str) -> None:
        if folder == self._made:
            return
        path = self._root
        for part in filter(None, folder.split("/")):
            path += "/" + part
            try:
                os.mkdir(path)
            except FileExistsError:
                if not stat.S_ISDIR(os.lstat(path).st_mode):
                    raise ValueError(f"{folder} is not a plain folder") from None
        self._made = folder
