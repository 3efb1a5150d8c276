"""The stream of a command that `fabric` has started."""

import contextlib
import threading
import time
from collections import deque

import paramiko

from fleetprof.transports import stream
from fleetprof.transports.stream import STALL_SECONDS, TAIL_BYTES, LinkError

BROKEN = (paramiko.SSHException, OSError, EOFError)  # what paramiko raises for a failed link
_CHUNK = 1 << 22


class _Inbox:
    """In the place of a channel's buffer, which copies each byte three times. It never blocks."""

    def __init__(self, arrival: threading.Event) -> None:
        self._packets = deque[bytes]()
        self._arrival = arrival

    def __len__(self) -> int:
        return sum(map(len, list(self._packets)))

    def feed(self, data: bytes) -> None:
        if data:  # to the reader, nothing would mean the end
            self._packets.append(data)
            if not self._arrival.is_set():
                self._arrival.set()

    def read_ready(self) -> bool:
        return bool(self._packets)

    def read(self, *_: object) -> bytes:
        """All that has come, which the channel's window bounds."""
        return b"".join([self._packets.popleft() for _ in range(len(self._packets))])

    def close(self) -> None:
        self._arrival.set()


class ChannelStream:
    def __init__(self, transport: paramiko.Transport, channel: paramiko.Channel) -> None:
        self._transport, self._channel = transport, channel
        self._tail = b""
        self._closed = False
        channel.settimeout(STALL_SECONDS)  # for writes: a read brings its own
        self._arrival = threading.Event()
        channel.in_buffer = _Inbox(self._arrival)  # type: ignore[assignment]
        channel.in_stderr_buffer.set_event(self._arrival)

    def read(self, timeout: float) -> bytes:
        channel, deadline = self._channel, time.monotonic() + timeout
        while True:  # the channel's own timeout cannot serve, since it is shared with the writer
            self._arrival.clear()
            self._keep_errors()
            if channel.recv_ready() or channel.eof_received or channel.closed:
                break
            if (left := deadline - time.monotonic()) <= 0 or not self._arrival.wait(left):
                raise TimeoutError
        try:
            return channel.recv(_CHUNK)
        except BROKEN:
            raise self.failure() from None

    def write(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), 1 << 15):  # sendall copies the rest for each packet
                self._channel.sendall(data[start : start + (1 << 15)])
        except TimeoutError:
            raise stream.stalled() from None
        except BROKEN:
            raise self.failure() from None

    def failure(self) -> LinkError:
        if self._closed:
            return stream.closed()
        self._channel.status_event.wait(1)
        self._keep_errors()
        status = self._channel.exit_status
        if status < 0 and not self._transport.is_active():
            return stream.lost()
        return stream.ended(status if status >= 0 else None, self._tail)

    def close(self) -> None:
        self._closed = True
        hang_up(self._transport)

    def _keep_errors(self) -> None:
        # Left unread, standard error would use up the window that it shares with standard output.
        if self._channel.recv_stderr_ready():
            with contextlib.suppress(*BROKEN):
                self._tail = (self._tail + self._channel.recv_stderr(_CHUNK))[-TAIL_BYTES:]


def hang_up(transport: paramiko.Transport) -> None:
    transport.sock.close()  # first, since a polite close could block behind a stuck write
    transport.close()
