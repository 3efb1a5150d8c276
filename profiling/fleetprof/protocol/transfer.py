"""Files as checksummed pieces. Both ends use this, in both directions."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from fleetprof.protocol.replies import Piece

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hashlib import _Hash

DEEPEST, LONGEST_NAME = 200, 2048  # folders and bytes in the name of an app's file
_OUR_FOLDERS, _OUR_BYTES = 8, 1024  # what we may put before that name
_PART = ".part"  # a private folder for the file on its way. Beside it are only apps' folders.
_PIECE = 1 << 18  # small enough to stay in the CPU's cache from one copy to the next
_WRITE_BACK = 1 << 20
LEAST_COST = 256  # bytes charged for any file, so that empty ones are not free


def _sha256() -> "_Hash":
    import hashlib  # late, or every supervisor would carry OpenSSL

    return hashlib.sha256()


def walk(path: str, name: str, follow: bool = False) -> Iterator[tuple[str, str, os.stat_result]]:
    """(path, name, status) of each plain file and empty folder at or below `path`."""
    try:
        status = os.stat(path, follow_symlinks=follow)
    except FileNotFoundError:
        return
    if stat.S_ISREG(status.st_mode):
        yield path, name, status
    elif stat.S_ISDIR(status.st_mode):
        if name and not is_inside(name):
            raise OSError(errno.ENAMETOOLONG, f"It is over {DEEPEST} folders deep", path)
        inside = sorted(os.listdir(path))
        if name and not inside:
            yield path, name, status
        for entry in inside:
            yield from walk(path + "/" + entry, name + "/" + entry if name else entry, follow)


def pieces(path: str, name: str, status: os.stat_result) -> Iterator[tuple[Piece, bytes]]:
    mode = status.st_mode & 0o777
    if stat.S_ISDIR(status.st_mode):
        yield {"e": "folder", "folder": name, "mode": mode}, b""
    else:
        yield from file_pieces(path, name, status.st_size, mode)


def file_pieces(path: str, name: str, size: int, mode: int) -> Iterator[tuple[Piece, bytes]]:
    digest, left = _sha256(), size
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
    digest = _sha256()
    with open(path, "rb", buffering=0) as file:
        for data in iter(lambda: file.read(_PIECE), b""):
            digest.update(data)
    return digest.hexdigest()


def is_too_deep(name: str) -> bool:
    return name.count("/") >= DEEPEST or len(os.fsencode(name)) > LONGEST_NAME


def is_inside(name: object) -> bool:
    if not isinstance(name, str) or "\0" in name or len(name) > LONGEST_NAME + _OUR_BYTES:
        return False
    parts = name.split("/")
    return len(parts) <= DEEPEST + _OUR_FOLDERS and not {"", ".", ".."}.intersection(parts)


def stays_inside(link: str, target: str) -> bool:
    """It climbs through real folders, not out of the top one, and then only descends.

    Any link that it passes on the way down is of the same kind, so no chain of them gets out.
    """
    parts = [] if target == "." else target.split("/")
    climbs = parts.count("..")
    rest = "/".join(parts[climbs:])
    return climbs < link.count("/") and (climbs == len(parts) or is_inside(rest))


class Receiver:
    """Writes pieces below `root`. A file gets its name only once its checksum holds.

    Others may never do more with a file than they could at its source. Its owner gets at least
    the rights `own`. The sender is not trusted: a bad name, checksum or total raises ValueError.
    If the files are `to_be_synced`, the disk takes them as they come, and not all at the end.
    """

    def __init__(
        self, root: str, limit: float = float("inf"), own: int = 0o400, to_be_synced: bool = False
    ) -> None:
        self._root, self._room, self._own = root, limit, own
        self._writes_back = to_be_synced and hasattr(os, "posix_fadvise")  # macOS has none
        self._unadvised = 0
        self._part = f"{root}/{_PART}/file"
        self._has_part = False
        self._made = ""
        self._name: str | None = None
        self._fd = -1
        self._digest = _sha256()
        self.abandon()  # what a receiver that was killed has left

    def take(self, piece: Piece, payload: bytes) -> bool:
        """Whether this piece completed a file."""
        if piece["e"] == "file":
            name = piece["file"]
        else:
            name = piece["folder"] if piece["e"] == "folder" else piece["link"]
        is_safe = is_inside(name) and name.partition("/")[0] != _PART
        if not is_safe or self._name not in (None, name):
            raise ValueError(f"a file has the unsafe name {str(name)[:200]!r}")
        self._room -= max(len(payload), LEAST_COST)
        if self._room < 0:
            raise ValueError("the files are larger than max_bytes allows")
        path = self._root + "/" + name
        self._make(os.path.dirname(name))
        if piece["e"] == "folder":
            self._make_one(path, piece["mode"] & 0o777 | 0o700)
            return False
        if piece["e"] == "link":
            if not stays_inside(name, piece["target"]):
                raise ValueError(f"the link {name} leads out of its app's folder")
            with suppress(FileNotFoundError):
                os.unlink(path)
            os.symlink(piece["target"], path)
            return False
        if self._name is None:
            if not self._has_part:
                os.mkdir(os.path.dirname(self._part), 0o700)
                self._has_part = True
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            self._fd = os.open(self._part, flags, piece["mode"] & 0o777 | self._own)
            self._name, self._digest = name, _sha256()
            self._unadvised = 0
        self._write(payload)
        if piece["sha256"] is None:
            return False
        if piece["sha256"] != self._digest.hexdigest():
            raise ValueError(f"{name} does not match its checksum")
        self._name = None
        os.close(self._fd)
        os.replace(self._part, path)
        return True

    def _write(self, data: bytes) -> None:
        self._digest.update(data)
        self._unadvised += len(data)
        while data:
            data = data[os.write(self._fd, data) :]
        if self._writes_back and self._unadvised >= _WRITE_BACK:
            # Linux starts to write the dirty pages, and frees the written ones for the next piece.
            os.posix_fadvise(self._fd, 0, 0, os.POSIX_FADV_DONTNEED)
            self._unadvised = 0

    def abandon(self) -> None:
        if self._name is not None:
            self._name = None
            os.close(self._fd)
        with suppress(FileNotFoundError):
            os.unlink(self._part)
        with suppress(FileNotFoundError):
            os.rmdir(os.path.dirname(self._part))
        self._has_part = False

    def _make(self, folder: str) -> None:
        if folder != self._made:
            # Folders are never replaced, so those that it shares with the last one are still plain.
            shared = os.path.commonpath([folder, self._made])
            path = os.path.join(self._root, shared)
            for part in filter(None, folder[len(shared) :].split("/")):
                path = os.path.join(path, part)
                self._make_one(path, 0o777)
            self._made = folder

    def _make_one(self, path: str, mode: int) -> None:
        try:
            os.mkdir(path, mode)
        except FileExistsError:
            found = os.lstat(path).st_mode
            if not stat.S_ISDIR(found):
                raise ValueError(f"{path[len(self._root) + 1 :]} is not a plain folder") from None
            if found & 0o777 & ~mode:
                with suppress(PermissionError):  # not every file system has modes
                    os.chmod(path, found & (mode | stat.S_ISGID))
