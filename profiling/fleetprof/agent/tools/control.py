"""perf's `--control`: commands go down one pipe, and each is acknowledged on another."""

import os
from collections.abc import Callable
from contextlib import suppress

from fleetprof.agent import loop

_CONTROL_FD, _ACK_FD, _KEEP_OPEN_FD = 3, 4, 5


class Control:
    def __init__(self, events: loop.Loop, on_ack: Callable[[], None]) -> None:
        self._loop, self._on_ack = events, on_ack
        self._commands = self._replies = -1
        self._asked = self._acked = 0

    def is_open(self) -> bool:
        return self._commands >= 0

    def open(self) -> dict[int, int]:
        """The descriptors to give the tool, by their numbers there."""
        theirs = {}
        theirs[_CONTROL_FD], self._commands = os.pipe()
        os.set_blocking(self._commands, False)
        # perf record quits, and leaves no readable file, if that pipe closes with our death.
        theirs[_KEEP_OPEN_FD] = os.dup(self._commands)
        self._replies, theirs[_ACK_FD] = os.pipe()
        self._loop.watch(self._replies, self._read_acks)
        return theirs

    def send(self, verb: str, has_ended: Callable[[], bool], seconds: float) -> loop.Steps[bool]:
        """Whether it was acknowledged."""
        if not self.is_open() or has_ended():
            return False
        # perf takes one command from each read, so one at a time.
        yield from loop.until(lambda: self._acked >= self._asked or has_ended(), seconds)
        try:
            os.write(self._commands, verb.encode() + b"\n")
        except OSError:
            return False
        asked = self._asked = self._asked + 1
        yield from loop.until(lambda: self._acked >= asked or has_ended(), seconds)
        return self._acked >= asked

    def nudge(self) -> None:
        """A word that it does not know only wakes it. It then empties its buffers."""
        with suppress(OSError):
            if self.is_open() and self._acked >= self._asked:
                os.write(self._commands, b"wake\n")

    def close(self) -> None:
        if self.is_open():
            self._loop.forget(self._replies)
            os.close(self._replies)
            os.close(self._commands)
            self._commands = self._replies = -1
            self._asked = self._acked

    def _read_acks(self) -> None:
        data = os.read(self._replies, 4096)
        self._acked += data.count(b"\n")
        if data:
            self._on_ack()
        else:
            self.close()
