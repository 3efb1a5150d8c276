"""A run's append-only records: the controller's own log, and its copy of each host's journal."""

import contextlib
import fcntl
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from fleetprof.protocol import HOST_UNIT, check
from fleetprof.protocol.events import Event
from fleetprof.store import format1
from fleetprof.store.entries import HostEntry, RunEntry

DETACHED_LOG = "controller.log"  # what a controller prints once it has left its terminal
T = TypeVar("T")
_ENTRIES = check.tags(RunEntry | HostEntry, "e")


def log_path(folder: Path) -> Path:
    return folder / "controller.jsonl"


def journal_path(folder: Path, host: str) -> Path:
    return folder / "hosts" / host / HOST_UNIT / "journal.jsonl"


def read_entries(path: Path) -> Iterator[dict[str, Any]]:
    """A line that was cut short or damaged is left out."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            try:
                entry = json.loads(line.decode(errors="surrogateescape"))
            except (ValueError, RecursionError):
                continue
            if isinstance(entry, dict) and "e" in entry and "t" in entry:
                yield entry


def as_event(line: dict[str, Any], version: int) -> Event:
    """A line of a journal that an agent of this version began. Raises Malformed."""
    return check.event(format1.upgraded(line) if version == 1 else line)


class Log:
    """The controller's log of a run. A damaged entry is left out."""

    def __init__(self, folder: Path) -> None:
        self._entries = defaultdict[tuple[object, str | None], list[object]](list)
        for line in read_entries(log_path(folder)):
            with contextlib.suppress(check.Malformed):
                entry = check.tagged(_ENTRIES, line)
                self._entries[_ENTRIES[entry["e"]], entry.get("host")].append(entry)

    def all(self, kind: type[T], host: str | None = None) -> list[T]:
        return cast(list[T], self._entries[kind, host])


class Appender:
    """What a full disk refuses is kept, and tried again with the next line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unsaved = bytearray()
        self._is_new = True
        self.error: OSError | None = None

    def add(self, line: bytes) -> None:
        self._unsaved += line

    def flush(self) -> None:
        if not self._unsaved:
            return
        try:
            if self._is_new:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            # Opened each time: a thousand hosts must not hold a thousand descriptors.
            with self._path.open("ab+", buffering=0) as file:
                size = file.tell()
                if self._is_new and size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                    file.write(b"\n")
                self._is_new = False
                while self._unsaved:
                    del self._unsaved[: file.write(self._unsaved)]
            self.error = None
        except OSError as error:
            self.error = error


class RunLock:
    """Held by the one process that may write to a run: its controller, or a `collect`."""

    def __init__(self, folder: Path) -> None:
        self._fd = os.open(log_path(folder), os.O_RDWR | os.O_CREAT, 0o666)

    def acquire(self) -> bool:
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)  # a forked child may share the descriptor
        os.close(self._fd)


def has_controller(folder: Path) -> bool:
    try:
        with log_path(folder).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def hosts_with(
    folder: Path, event: Literal["clock", "collected", "removing", "removed", "borrowed"]
) -> set[str]:
    return {str(line.get("host")) for line in read_entries(log_path(folder)) if line["e"] == event}
