"""The agent's end of one connection. It holds nothing that matters, so it may die at any time."""

import fcntl
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from fleetprof.agent.errors import explain, traceback_of
from fleetprof.agent.processes.procfs import set_own_name
from fleetprof.protocol import wire
from fleetprof.protocol.commands import Command
from fleetprof.protocol.onhost import Json
from fleetprof.protocol.replies import Refusal, Reply
from fleetprof.protocol.requests import Request

_SILENCE_SECONDS = 20
_BATCH_BYTES = 1 << 18
_F_SETPIPE_SZ = 1031


class Relay:
    def __init__(self) -> None:
        self._decoder = wire.Decoder()
        self._supervisor: socket.socket | None = None
        self._partial = b""
        self._commands: list[Command] = []
        self._batch = bytearray()
        self._is_writing = False
        self._written = self._heard = time.monotonic()

    def send(self, message: Reply, payload: bytes = b"") -> None:
        if len(payload) < _BATCH_BYTES:
            self.send_raw(wire.encode(message, payload))
            return
        self.flush()
        self._write(wire.encode(dict(message, bytes=len(payload))), payload)  # without a copy

    def send_raw(self, data: bytes) -> None:
        self._batch += data
        if len(self._batch) > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        data, self._batch = self._batch, bytearray()
        self._write(data)

    def pass_down(self, command: Command) -> None:
        self._commands.append(command)

    def follow(self, supervisor: socket.socket | None) -> None:
        if self._supervisor:
            self._supervisor.close()
        self._supervisor, self._partial = supervisor, b""

    def _write(self, *parts: bytes | bytearray) -> None:
        self._is_writing = True
        for part in parts:
            view = memoryview(part)
            while view:
                self._written = time.monotonic()
                view = view[os.write(1, view[:_BATCH_BYTES]) :]
        self._is_writing = False

    def _beat(self, *_: object) -> None:
        """From a timer, so that the controller hears us during slow work too."""
        quiet = time.monotonic() - self._written
        if self._is_writing:
            if quiet > 3 * _SILENCE_SECONDS:
                os._exit(1)
        elif quiet > 0.5:
            self._write(b"{}\n")

    def serve(self, handle: Callable[[Request | Command, bytes], None]) -> None:
        # Slurm signals every process of a job, and the run's last events have yet to get out.
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        set_own_name()
        with suppress(OSError):
            fcntl.fcntl(1, _F_SETPIPE_SZ, 1 << 20)  # so that we hash while sshd sends
        signal.signal(signal.SIGALRM, self._beat)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        with suppress(ConnectionError):
            self._pump(handle)
        os._exit(0)

    def _pump(self, handle: Callable[[Request | Command, bytes], None]) -> None:
        while True:
            self.flush()
            link = self._supervisor
            watched = [0, link.fileno()] if link else [0]
            ready = select.select(watched, [], [], _SILENCE_SECONDS / 4)[0]
            if link and watched[1] in ready:
                self._pass_up(link)
            if 0 in ready:
                data = os.read(0, 1 << 20)
                if not data:
                    return
                self._decoder.feed(data)
                self._take_messages(handle)
                self._heard = time.monotonic()
            elif time.monotonic() - self._heard > _SILENCE_SECONDS:
                return

    def _take_messages(self, handle: Callable[[Request | Command, bytes], None]) -> None:
        message: Json
        for message, payload in iter(self._decoder.take, None):
            try:
                if message:  # an empty one is a heartbeat
                    handle(message, payload)
            except BrokenPipeError:
                raise
            except Exception as error:
                refusal: Refusal = {"e": "refusal", "text": explain(error)}
                if traceback_of(error):
                    refusal["traceback"] = traceback_of(error)
                self.send(refusal)
        commands, self._commands = self._commands, []
        if commands and self._supervisor:
            with suppress(OSError):  # its end is read next
                self._supervisor.sendall(b"".join(map(wire.encode, commands)))

    def _pass_up(self, link: socket.socket) -> None:
        try:
            data = link.recv(1 << 20)
        except OSError:
            data = b""
        # Only whole lines, since the relay's own messages go between them.
        whole, end, self._partial = (self._partial + data).rpartition(b"\n")
        self.send_raw(whole + end)
        if not data:
            self.follow(None)
            self.send({"e": "detached"})
