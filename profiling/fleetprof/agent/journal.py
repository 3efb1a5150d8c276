"""What happened on a host, as numbered events. Whoever attaches reads on from a number."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from fleetprof.protocol import wire
from fleetprof.protocol.events import Event

# Room is claimed ahead, so that the end of a run is recorded even on a disk that an app filled.
_AHEAD = 64 << 10


def lines(folder: str) -> Iterator[bytes]:
    return lines_in(folder + "/journal", 0)


def lines_in(path: str, offset: int) -> Iterator[bytes]:
    """Up to the first that is torn, or still being written."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n") or b"\0" in line:
                return
            yield line


def number(line: bytes) -> int:
    return int(line[len(b'{"n":') : line.index(b",")])


def decode(line: bytes) -> Event:
    return wire.decode(line)  # type: ignore[return-value]  # the agent wrote it


def is_complete(folder: str) -> bool:
    """Whether the run has finished, and left nothing to do."""
    for line in deque(lines(folder), maxlen=1):
        last = decode(line)
        return last["e"] == "finished" and last["complete"]
    return False


class Journal:
    def __init__(self, folder: str, publish: Callable[[bytes], None], at_least: int = 0) -> None:
        self._folder, self._publish = folder, publish
        self._count, self._end = at_least, 0
        for line in lines(folder):
            self._count, self._end = max(self._count, number(line)), self._end + len(line)
        self._fd = os.open(folder + "/journal", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        self._claimed = self._end
        self._unsaved: list[bytes] = []

    def add(self, event: Event) -> None:
        self._count += 1
        stamp = {"n": self._count, "t": round(time.monotonic(), 6)}
        line = wire.encode({**stamp, **event, **stamp})  # it goes first, and replaces an older one
        self._unsaved.append(line)
        self._save()
        self._publish(line)

    def after(self, seen: int) -> bytes:
        saved = [line for line in lines(self._folder) if number(line) > seen]
        last = number(saved[-1]) if saved else seen
        return b"".join(saved + [line for line in self._unsaved if number(line) > last])

    def events(self) -> Iterator[Event]:
        return map(decode, self.after(0).splitlines())

    def _save(self) -> None:
        data = b"".join(self._unsaved)
        with suppress(OSError):
            if self._end + len(data) + _AHEAD // 2 > self._claimed:
                self._claimed += os.pwrite(self._fd, bytes(_AHEAD), max(self._claimed, self._end))
        with suppress(OSError):
            if os.pwrite(self._fd, data, self._end) == len(data):
                self._end += len(data)
                self._claimed = max(self._claimed, self._end)
                self._unsaved = []
