"""What happened on a host, as numbered events. Whoever attaches reads on from a number."""

from __future__ import annotations

import os
import time

from ..protocol import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..protocol.events import Event

# Room is claimed ahead, so that the end of a run is recorded even on a disk that an app filled.
_AHEAD = 64 << 10


def lines(folder: str) -> Iterator[bytes]:
    try:
        with open(folder + "/journal", "rb") as file:
            for line in file:
                if line.endswith(b"\n") and b"\0" not in line:
                    yield line
    except FileNotFoundError:
        return


def number(line: bytes) -> int:
    return int(line[len(b'{"n":') : line.index(b",")])


def decode(line: bytes) -> Event:
    event: Any = wire.decode(line)
    return event  # type: ignore[no-any-return]  # the agent wrote it


def events(folder: str) -> Iterator[Event]:
    return map(decode, lines(folder))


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
        line = wire.encode({"n": self._count, "t": round(time.monotonic(), 6), **event})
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
        try:
            if self._end + len(data) + _AHEAD // 2 > self._claimed:
                self._claimed += os.pwrite(self._fd, bytes(_AHEAD), max(self._claimed, self._end))
        except OSError:
            pass
        try:
            if os.pwrite(self._fd, data, self._end) == len(data):
                self._end += len(data)
                self._claimed = max(self._claimed, self._end)
                self._unsaved = []
        except OSError:
            pass
