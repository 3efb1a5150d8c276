"""The process that asks or reads one JVM, so that a slow or long answer holds up no sampler."""

import fcntl
import marshal
import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.jit.home import Home
from fleetprof.agent.processes import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fleetprof.agent.jit.map_file import Change

_LEAVE_SECONDS = 0.5
MOST_ADDRESSES = 100_000  # of those sampled since the last order
_F_SETPIPE_SZ, _PIPE_BYTES = 1031, 1 << 20
_leaving: list[int] = []


def _framed(message: "Any") -> bytes:
    data = marshal.dumps(message)
    return len(data).to_bytes(4, "little") + data


def _messages(buffer: bytearray) -> "Iterator[Any]":
    while len(buffer) >= 4 + int.from_bytes(buffer[:4], "little"):
        end = 4 + int.from_bytes(buffer[:4], "little")
        yield marshal.loads(buffer[4:end])
        del buffer[:end]


class Asker:
    """The sampler's end, which never waits. The other ends when this one is closed, or dies."""

    def __init__(self, home: Home, now: Callable[[], float], is_ours: bool) -> None:
        """Of a JVM that we did not start, it only reads the memory. Raises OSError."""
        (orders, self._orders), (self._answers, answers) = os.pipe(), os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                _serve(home, now, is_ours, orders, answers)
            finally:
                os._exit(0)
        os.close(orders)
        os.close(answers)
        os.set_blocking(self._orders, False)
        os.set_blocking(self._answers, False)
        self.feeds: dict[str, list[Change]] = {}  # by a recording's folder
        self.own_folder: str | None = None  # that of a recording whose app it is
        self.sampled: list[int] = []  # addresses, each when it is new
        self.trouble: str | None = "starting"
        self.options = b""
        self._unsent, self._unread = bytearray(), bytearray()
        self._told: object = None
        self._hurried = self._settled = 0
        self._has_ended = False

    def hurry(self) -> None:
        """For a last snapshot."""
        self._hurried += 1
        self.exchange()

    def is_settled(self) -> bool:
        self.exchange()
        return self._settled == self._hurried or self._has_ended

    def exchange(self) -> None:
        state = list(self.feeds), self.own_folder, self._hurried
        if not self._unsent and (self.sampled or state != self._told):
            self._unsent += _framed((*state, self.sampled[-MOST_ADDRESSES:]))
            self._told, self.sampled = state, []
        del self.sampled[:-MOST_ADDRESSES]
        with suppress(OSError):
            del self._unsent[: os.write(self._orders, self._unsent) if self._unsent else 0]
        with suppress(BlockingIOError):
            while not self._has_ended:
                data = os.read(self._answers, 1 << 20)
                self._unread += data
                self._has_ended = not data
        for answer in _messages(self._unread):
            feeds, self.trouble, self.options, self._settled = answer
            for folder in feeds.keys() & self.feeds.keys():
                self.feeds[folder] += feeds[folder]

    def close(self) -> None:
        os.close(self._orders)
        os.close(self._answers)
        _leaving.append(self._pid)
        _reap()


def await_askers() -> None:
    """Those that were closed. One that waits for a hung JVM has noted what it leaves."""
    deadline = time.monotonic() + _LEAVE_SECONDS
    while _reap() and time.monotonic() < deadline:
        time.sleep(0.001)
    while _leaving:
        os.kill(_leaving[-1], signal.SIGKILL)
        os.waitpid(_leaving.pop(), 0)


def _reap() -> list[int]:
    _leaving[:] = [pid for pid in _leaving if not os.waitpid(pid, os.WNOHANG)[0]]
    return _leaving


def _serve(home: Home, now: Callable[[], float], is_ours: bool, orders: int, answers: int) -> None:
    for fd in set(map(int, os.listdir("/proc/self/fd"))) - {orders, answers, home.held}:
        with suppress(OSError):
            os.close(fd)
    procfs.set_own_name("-jvm")
    os.nice(max(0, -os.nice(0)))
    with suppress(OSError):
        fcntl.fcntl(answers, _F_SETPIPE_SZ, _PIPE_BYTES)
    from fleetprof.agent.jit.foreign_jvm import ForeignJvm
    from fleetprof.agent.jit.jvm import Jvm

    jvm = Jvm(home, now) if is_ours else ForeignJvm(home, now)
    unread, poll = bytearray(), select.poll()
    poll.register(orders, select.POLLIN)
    hurried, told, is_alive = 0, None, True
    try:
        while is_alive:
            settled = hurried
            if poll.poll(jvm.look_seconds * 1e3):
                data = os.read(orders, 1 << 20)
                if not data:
                    return
                unread += data
            for order in _messages(unread):
                folders, jvm.own_folder, hurried, sampled = order
                jvm.feeds.set_readers(folders)
                jvm.saw(sampled)
            if not jvm.feeds:
                continue
            is_alive = jvm.step(hurried != settled)
            feeds, state = jvm.feeds.take(), (jvm.trouble, jvm.options, hurried)
            if feeds or state != told:
                files.write_all(answers, _framed((feeds, *state)))
            told = state
    finally:
        jvm.tidy()
