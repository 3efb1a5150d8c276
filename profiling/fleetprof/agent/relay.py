"""The agent's end of one connection. It holds nothing that matters, so it may die at any time."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import time

from ..protocol import wire
from . import files
from .requests import Requests

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from typing import Any

    from ..protocol.commands import Command
    from ..protocol.replies import Refusal, Reply
    from ..protocol.requests import Request

_SILENCE_SECONDS = 20
_BATCH_BYTES = 1 << 18
_F_SETPIPE_SZ = 1031


class Relay:
    def __init__(self) -> None:
        self._requests = Requests(self)
        self._decoder = wire.Decoder()
        self._supervisor: socket.socket | None = None
        self._partial = b""
        self._commands: list[Command] = []
        self._batch: list[bytes] = []
        self._batch_bytes = 0
        self._is_writing = False
        self._written = self._heard = time.monotonic()

    def send(self, message: Reply, payload: bytes = b"") -> None:
        if len(payload) < _BATCH_BYTES:
            self.send_raw(wire.encode(message, payload))
            return
        self.flush()
        self._write(wire.encode(dict(message, bytes=len(payload))), payload)  # without a copy

    def send_raw(self, data: bytes) -> None:
        self._batch.append(data)
        self._batch_bytes += len(data)
        if self._batch_bytes > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._batch:
            data, self._batch, self._batch_bytes = b"".join(self._batch), [], 0
            self._write(data)

    def follow(self, supervisor: socket.socket | None) -> None:
        if self._supervisor:
            self._supervisor.close()
        self._supervisor, self._partial = supervisor, b""

    def _write(self, *parts: bytes) -> None:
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

    def serve(self) -> None:
        signal.signal(signal.SIGALRM, self._beat)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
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
                self._take_messages()
                self._heard = time.monotonic()
            elif time.monotonic() - self._heard > _SILENCE_SECONDS:
                return

    def _take_messages(self) -> None:
        message: Any
        for message, payload in iter(self._decoder.take, None):
            try:
                if message:  # an empty one is a heartbeat
                    self._dispatch(message, payload)
            except BrokenPipeError:
                raise
            except Exception as error:
                refusal: Refusal = {"e": "refusal", "text": files.explain(error)}
                traceback = files.traceback_of(error)
                if traceback:
                    refusal["traceback"] = traceback
                self.send(refusal)
        commands, self._commands = self._commands, []
        if commands and self._supervisor:
            try:
                self._supervisor.sendall(b"".join(map(wire.encode, commands)))
            except OSError:
                pass  # its end is read next

    def _dispatch(self, message: Request | Command, payload: bytes) -> None:
        requests = self._requests
        answer: object = None
        if message["op"] == "ping":
            now, wall = time.monotonic(), time.time()
            self.send({"e": "pong", "sent": message["sent"], "t": now, "wall": wall})
            self.flush()
            return
        if message["op"] == "upload":
            requests.upload(message["piece"], payload)
            return
        if message["op"] == "survey":
            answer = requests.survey(message["workdir"])
        elif message["op"] == "which":
            answer = requests.which(message["names"])
        elif message["op"] == "run":
            answer = requests.run(message["argv"], message["seconds"])
        elif message["op"] == "locate":
            answer = requests.locate(message["target"])
        elif message["op"] == "try_sampler":
            requests.try_sampler(message["sampler"], message["sysfs"])
        elif message["op"] == "may_cap":
            answer = requests.may_cap(message["sysfs"])
        elif message["op"] == "elevate":
            requests.elevate(message["stage"], message["password"])
        elif message["op"] == "serve_for":
            requests.serve_for(message["login"])
        elif message["op"] == "create":
            requests.create(message["workdir"], message["identity"])
        elif message["op"] == "start":
            requests.start(message["orders"])
        elif message["op"] == "open":
            answer = requests.open(message["path"])
        elif message["op"] == "attach":
            answer = requests.attach(message["seen"], message["role"], message["wait"])
        elif message["op"] == "runs":
            answer = requests.runs(message["workdir"])
        elif message["op"] == "fetch":
            answer = requests.fetch(message["have"])
        elif message["op"] == "read":
            requests.read(message["name"], message["offset"])
        elif message["op"] == "remove":
            requests.remove()
        else:
            self._commands.append(message)
            return
        self.send({"e": "answer", "answer": answer})

    def _pass_up(self, link: socket.socket) -> None:
        try:
            data = link.recv(1 << 20)
        except OSError:
            data = b""
        # Only whole lines, since ours go between them.
        whole, end, self._partial = (self._partial + data).rpartition(b"\n")
        self.send_raw(whole + end)
        if not data:
            self.follow(None)
            self.send({"e": "detached"})


def main() -> None:
    # Slurm signals every process of a job, and the run's last events have yet to get out.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with open("/proc/self/comm", "wb") as name:
            name.write(b"fleetprof")
        fcntl.fcntl(1, _F_SETPIPE_SZ, 1 << 20)  # so that we hash while sshd sends
    except OSError:
        pass
    try:
        Relay().serve()
    except (BrokenPipeError, ConnectionError):
        pass
    os._exit(0)
