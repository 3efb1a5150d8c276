"""A conversation with the agent on one host."""

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fleetprof.protocol import wire
from fleetprof.run.links import bootstrap
from fleetprof.spec.host import Route
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError, Stream

Message = dict[str, Any]

CONNECT_SECONDS = 12.0
SILENCE_SECONDS = 8.0
_START_SECONDS = 30.0
_BEAT_SECONDS = 3.0
_ANSWER_SECONDS = 300.0


class Refused(Exception):
    """The host answers, but cannot do what was asked. The message has the remedy."""


def _is_swamped() -> bool:
    """On a controller this busy, a host's words may have come and not yet been read."""
    load = Path("/proc/loadavg")
    runnable = load.read_text().split()[3:4] if load.exists() else []
    return any(int(count.partition("/")[0]) > 10 * (os.cpu_count() or 1) for count in runnable)


class Session:
    """One thread reads; any may send."""

    def __init__(self, stream: Stream, python: str | None) -> None:
        self._stream, self._python = stream, python
        self._decoder = wire.Decoder()
        self._sending = threading.Lock()
        self._heard = self._spoke = time.monotonic()

    @classmethod
    def open(
        cls,
        connector: Connector,
        route: Route,
        python: str | None,
        seconds: float = CONNECT_SECONDS,
    ) -> "Session":
        python = python or (sys.executable if route.is_local else None)
        session = cls(connector.open(route, bootstrap.command(python), timeout=seconds), python)
        try:
            session._handshake()
        except LinkError:
            session.close()
            raise
        return session

    def _handshake(self) -> None:
        bootstrap.handshake(self._stream, _START_SECONDS, self._python)
        self._decoder, self._heard = wire.Decoder(), time.monotonic()

    def elevate(self, password: str | None) -> None:
        answer = self.ask("elevate", stage=bootstrap.STAGE, password=password)
        if answer["wants_password"] and password is not None:
            self._stream.write(password.encode(errors="surrogateescape") + b"\n")
        self._handshake()
        self.ask("serve_for", login=answer["login"])

    def send(self, message: Message, payload: bytes = b"") -> None:
        self.send_encoded(wire.encode(message, payload))

    def send_encoded(self, data: bytes) -> None:
        with self._sending:
            self._stream.write(data)
            self._spoke = time.monotonic()

    def keep_alive(self) -> None:
        if time.monotonic() - self._spoke > _BEAT_SECONDS:
            self.send({})

    def take(self) -> tuple[Message, bytes] | None:
        """The next message, if it has arrived already."""
        try:
            while (taken := self._decoder.take()) and not taken[0]:
                pass  # a heartbeat
        except ValueError as error:
            raise LinkError(f"the host sent nonsense: {error}.", final=True) from None
        return taken

    def receive(self, seconds: float) -> tuple[Message, bytes] | None:
        """The next message, or None if there is none in time. Silence raises LinkError."""
        deadline = time.monotonic() + seconds
        while not (taken := self.take()):
            self.keep_alive()
            try:
                data = self._stream.read(max(0.0, min(deadline - time.monotonic(), 1.0)))
                if not data:
                    raise self._stream.failure()
                self._heard = time.monotonic()
                self._decoder.feed(data)
                if time.monotonic() > deadline + 1:
                    return None
            except TimeoutError:
                silence = time.monotonic() - self._heard
                if silence > SILENCE_SECONDS and (silence > _START_SECONDS or not _is_swamped()):
                    raise LinkError(f"it has been silent for {silence:.0f} s.") from None
                if time.monotonic() >= deadline:
                    return None
        return taken

    def ask(
        self,
        question: str,
        /,
        on_other: Callable[[Message, bytes], None] | None = None,
        **given: Any,
    ) -> Any:
        self.send({"ask": question, **given})
        deadline = time.monotonic() + _ANSWER_SECONDS
        while time.monotonic() < deadline:
            if not (taken := self.receive(1.0)):
                continue
            message, payload = taken
            if "refusal" in message:
                raise Refused(str(message["refusal"])[:1000])
            if "answer" in message:
                return message["answer"]
            if on_other:
                on_other(message, payload)
                deadline = time.monotonic() + _ANSWER_SECONDS
        raise LinkError("it has not answered for 5 minutes. Is a file system hung?", final=True)

    def close(self) -> None:
        self._stream.close()
