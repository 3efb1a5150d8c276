"""The maps in which runtimes name their JIT code: finding them, and reading them."""

import os
import stat
import time
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from fleetprof.agent import files
from fleetprof.agent.processes import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    # A map's path; the users who may have written it; the Unix time from which on they may have.
    Place = tuple[str, list[int], float]

_LARGEST_MAP, _MOST_LINES, _LONGEST_LINE = 1 << 30, 5_000_000, 1 << 14
_AT_A_TIME = 1 << 16
_LARGEST_COPY = 64 << 20
_SLACK_SECONDS = 2
_LONGEST_UNSEEN = 60  # seconds that a process may have lived, if it was gone when we first looked


class _Map:
    """A runtime writes it in its own /tmp, under the pid that it knows itself by."""

    def __init__(self, pid: int) -> None:
        lines = files.peek(f"/proc/{pid}/status").split(b"\n")
        ids = {line[:4]: line.split()[1:] for line in lines if line.startswith((b"Uid", b"NSpid"))}
        self.name = f"perf-{int(ids.get(b'NSpi', [b'%d' % pid])[-1])}.map"
        login = int(os.environ.get("SUDO_UID", os.geteuid()))
        self.owners = sorted({0, login, *map(int, ids.get(b"Uid:", ()))})
        process = procfs.look_up(pid)
        self.since = time.time() - (process.age() + _SLACK_SECONDS if process else _LONGEST_UNSEEN)
        self.folder: int | None = (
            None  # held open if it is not our /tmp, and may go with the process
        )
        with suppress(OSError):
            if not os.path.samefile("/tmp", f"/proc/{pid}/root/tmp"):
                self.folder = os.open(f"/proc/{pid}/root/tmp", os.O_DIRECTORY | os.O_NOFOLLOW)

    def copy(self, to: str) -> None:
        """Node adds to its map, and a JVM writes it anew."""
        source = _open(self.name, self.owners, self.since, self.folder)
        with open(source, "rb") as file, open(files.appender(to), "wb") as copy:
            had = files.size(to)
            file.seek(max(0, had - 256))
            if file.read(min(had, 256)) != files.read_from(to, max(0, had - 256), 256):
                had = file.seek(copy.truncate(0))
            copy.write(file.read(max(0, _LARGEST_COPY - had)))


class JitMaps:
    """Those of the processes that are being sampled, each by the name that its frames bear."""

    def __init__(self) -> None:
        self._known: dict[str, _Map] = {}

    def note(self, pid: int) -> str:
        name = f"/tmp/perf-{pid}.map"
        if name not in self._known:
            self._known[name] = _Map(pid)
        return name

    def places(self, names: Iterable[str], folder: str) -> "dict[str, Place]":
        """Where each is to be read. One in another /tmp is copied to `folder`, as it is now."""
        found: dict[str, Place] = {}
        for name, one in ((name, self._known[name]) for name in names if name in self._known):
            found[name] = "/tmp/" + one.name, one.owners, one.since
            if one.folder is not None:
                found[name] = f"{folder}/{os.path.basename(name)}", [], 0
                with suppress(OSError):
                    one.copy(found[name][0])
        return found

    def keep_only(self, names: Container[str]) -> None:
        for name in [name for name in self._known if name not in names]:
            folder = self._known.pop(name).folder
            if folder is not None:
                os.close(folder)


def remove(place: "Place") -> None:
    with suppress(OSError):
        os.close(_open(*place))
        os.unlink(place[0])


def _open(path: str, owners: list[int], since: float, folder: int | None = None) -> int:
    """Anybody may have put anything there, and an earlier process may have had the same pid."""
    fd = os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    status = os.fstat(fd)
    is_its = status.st_mtime >= since and (not owners or status.st_uid in owners)
    if not (is_its and stat.S_ISREG(status.st_mode)):
        os.close(fd)
        raise FileNotFoundError
    return fd


def jit_symbols(place: "Place", addresses: Iterable[int]) -> dict[int, str]:
    """From a runtime's `perf-PID.map`, in which a later line overrules an earlier one."""
    wanted = sorted(addresses)
    found: dict[int, str] = {}
    for line in islice(_lines_from_last(place), _MOST_LINES):
        try:
            start, size, name = line.split(None, 2)
            first = bisect_left(wanted, int(start, 16))
            after = bisect_left(wanted, int(start, 16) + int(size, 16))
        except ValueError:
            continue
        if first < after:
            text = name[:_LONGEST_LINE].rstrip().decode("utf-8", "replace")
            found.update(dict.fromkeys(wanted[first:after], text))
            del wanted[first:after]
        if not wanted:
            break
    return found


def _lines_from_last(place: "Place") -> Iterator[bytes]:
    with suppress(OSError):
        fd = _open(*place)
        try:
            size, rest = os.fstat(fd).st_size, b""
            for end in range(size, max(0, size - _LARGEST_MAP), -_AT_A_TIME):
                start = max(0, end - _AT_A_TIME)
                lines = (os.pread(fd, end - start, start) + rest).split(b"\n")
                rest = lines.pop(0)[:_LONGEST_LINE] if start else b""
                yield from lines[::-1]
        finally:
            os.close(fd)
