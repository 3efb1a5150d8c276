"""The process that copies apps' output from pipes to files.

A file would be emptied by each `>/dev/stdout`, and a pipe that the supervisor read would end or
hold up the app whenever the supervisor did. The scribe stays until the last writer has gone.
"""

import fcntl
import gc
import os
import select
import signal
import socket
import time
from array import array
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.errors import explain
from fleetprof.agent.processes.procfs import set_own_name
from fleetprof.protocol import wire
from fleetprof.protocol.onhost import Json

LEAVE = signal.SIGALRM  # a signal, since it may come from a supervisor that never knew us
_F_SETPIPE_SZ = 1031
_WIDE_BYTES = 1 << 20
_MOST_WIDE = 8  # all of a user's pipes share an allowance
_BUSY_BYTES = 16 << 10
_REST_MS = 2
_WAKE_MS = 2000
# Arrivals are noted this far apart at least: in seconds, and as a share of the stream's age.
_FINEST_SECONDS, _FINEST_SHARE = 0.005, 1e-4


class _Stream:
    def __init__(
        self, source: int, file: int, name: str, clock_shift: float | None, arrivals: str | None
    ) -> None:
        self.source, self.file, self.name, self.clock_shift = source, file, name, clock_shift
        self.is_wide = False
        self._at_line_start = True
        self._arrivals, self._opened, self._due = arrivals, time.monotonic(), 0.0

    def write(self, data: bytes) -> None:
        now = time.monotonic()
        size = os.fstat(self.file).st_size if self._arrivals and now >= self._due else None
        files.write_all(self.file, data if self.clock_shift is None else self._stamped(data))
        if self._arrivals and size is not None:
            self._due = now + max(_FINEST_SECONDS, _FINEST_SHARE * (now - self._opened))
            with open(files.appender(self._arrivals), "wb") as file:
                file.write(b"%.4f %d\n" % (now, size))

    def _stamped(self, data: bytes) -> bytes:
        """With the controller's time, in UTC, before each line."""
        seconds, micros = divmod(int(1e6 * (time.monotonic() + (self.clock_shift or 0))), 10**6)
        stamp = (time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))).encode()
        stamp += b".%06dZ " % micros
        text = data[:-1].replace(b"\n", b"\n" + stamp) + data[-1:]
        was_at_start, self._at_line_start = self._at_line_start, data.endswith(b"\n")
        return stamp + text if was_at_start else text


class Scribe:
    """Its link to the supervisor is descriptor 0."""

    def __init__(self) -> None:
        gc.disable()  # a search for garbage would copy the supervisor's pages
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        set_own_name("-log")
        self._link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, 0)
        self._supervisor = os.getppid()
        self._is_linked, self._has_lost = True, False
        self._streams: dict[int, _Stream] = {}
        self._told_to_leave, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm)
        signal.signal(LEAVE, lambda *_: None)
        self._everything, self._orders = select.poll(), select.poll()
        for poll in (self._everything, self._orders):
            poll.register(0, select.POLLIN)
            poll.register(self._told_to_leave, select.POLLIN)

    def serve(self) -> None:
        woken = time.monotonic()
        while self._is_linked or self._streams:
            ready = dict(self._everything.poll(_WAKE_MS))
            wants_answer = 0 in ready and self._take_orders()
            may_rest = self._copy()
            if wants_answer:
                self._tell({})
            if self._told_to_leave in ready:
                return
            if may_rest:  # a chatty app would otherwise have to wake us for each line
                self._orders.poll(_REST_MS)
            if time.monotonic() - woken > _WAKE_MS / 1e3 and os.getppid() == self._supervisor:
                woken = time.monotonic()
                os.kill(self._supervisor, signal.SIGCONT)  # its keeper may be stopped too

    def _take_orders(self) -> bool:
        """Whether the supervisor waits to hear that all so far is written."""
        wants_answer = False
        while self._is_linked:
            try:
                data, rights, _, _ = self._link.recvmsg(8192, 64, socket.MSG_DONTWAIT)
            except BlockingIOError:
                break
            except ConnectionError:
                continue  # it died with an answer unread; what it sent is still there
            if rights:
                source, file = array("i", rights[0][2])
                self._streams[source] = _Stream(source, file, **wire.decode(data))
                self._everything.register(source, select.POLLIN)
            elif data:
                wants_answer = True
            else:
                self._is_linked = False
                self._everything.unregister(0)
                self._orders.unregister(0)
        return wants_answer

    def _copy(self) -> bool:
        """Empty every pipe. True if none would fill, or be stamped late, during a rest."""
        may_rest = True
        for stream in filter(None, [self._streams.get(fd) for fd, _ in self._everything.poll(0)]):
            try:
                data = os.read(stream.source, _WIDE_BYTES)
            except BlockingIOError:  # a writer has opened it anew
                continue
            if not data:
                self._everything.unregister(stream.source)
                del self._streams[stream.source]
                os.close(stream.source)
                os.close(stream.file)
                continue
            try:
                stream.write(data)
            except OSError as error:
                if not self._has_lost:
                    self._has_lost = True
                    self._tell({"lost": f"part of {stream.name} is lost: {explain(error)}"})
            is_busy = len(data) >= (_WIDE_BYTES // 8 if stream.is_wide else _BUSY_BYTES)
            if is_busy and not stream.is_wide:
                self._widen(stream)
            may_rest = may_rest and not is_busy and stream.clock_shift is None
        return may_rest

    def _widen(self, stream: _Stream) -> None:
        if sum(one.is_wide for one in self._streams.values()) < _MOST_WIDE:
            with suppress(OSError):
                stream.is_wide = bool(fcntl.fcntl(stream.source, _F_SETPIPE_SZ, _WIDE_BYTES))

    def _tell(self, message: Json) -> None:
        with suppress(OSError):
            self._link.send(wire.encode(message))
