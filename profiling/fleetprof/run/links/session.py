"""A conversation with the agent on one host."""

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

from typing_extensions import TypeForm

from fleetprof import debug
from fleetprof.protocol import check, wire
from fleetprof.protocol.replies import Reply
from fleetprof.protocol.requests import Elevated, Request
from fleetprof.run.links import bootstrap
from fleetprof.spec.host import Route
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError, Stream

T = TypeVar("T")
CONNECT_SECONDS = 12.0
SILENCE_SECONDS = 8.0
_START_SECONDS = 30.0
_BEAT_SECONDS = 3.0
_ANSWER_SECONDS = 300.0


class Refused(Exception):
    """The host answers, but cannot do what was asked. The message has the remedy."""


class Line(TypedDict):
    """Of the journal. Whoever knows which version wrote it checks it."""

    e: Literal["line"]
    line: dict[str, Any]


Heard = Reply | Line
OnOther = Callable[[Heard, bytes], None]


def _is_swamped() -> bool:
    """On a controller this busy, a host's words may have come and not yet been read."""
    load = Path("/proc/loadavg")
    runnable = load.read_text().split()[3:4] if load.exists() else []
    return any(int(count.partition("/")[0]) > 10 * (os.cpu_count() or 1) for count in runnable)


class Session:
    """One thread reads; any may send."""

    def __init__(self, stream: Stream, python: str | None, is_bare: bool = False) -> None:
        self._stream, self._python, self._is_bare = stream, python, is_bare
        self._decoder = wire.Decoder()
        self.payload = b""
        self._sending = threading.Lock()
        self._heard = self._spoke = time.monotonic()
        self._may_beat = True
        self.is_elevated = False

    @classmethod
    def open(
        cls,
        connector: Connector,
        route: Route,
        python: str | None,
        seconds: float = CONNECT_SECONDS,
        is_bare: bool = False,
    ) -> "Session":
        """`is_bare`: no collector will be used, so the agent need not have their code."""
        python = python or (sys.executable if route.is_local else None)
        argv = bootstrap.command(python, route.logs_in)
        session = cls(connector.open(route, argv, timeout=seconds), python, is_bare)
        try:
            session._handshake()
        except LinkError:
            session.close()
            raise
        return session

    def _handshake(self) -> None:
        # One read may have brought both the last agent's answer and this one's greeting.
        seen = self._decoder.unread
        bootstrap.handshake(self._stream, _START_SECONDS, self._python, seen, self._is_bare)
        self._decoder, self._heard = wire.Decoder(), time.monotonic()

    def elevate(self, password: str | None) -> None:
        request: Request = {"op": "elevate", "stage": bootstrap.STAGE, "password": password}
        # The agent reads nothing after this request, so sudo would take a heartbeat for the
        # password, or the next agent for its code.
        self._may_beat = False
        try:
            answer = self.ask(request, Elevated)
            if answer["wants_password"] and password is not None:
                self._stream.write(password.encode(errors="surrogateescape") + b"\n")
            self._handshake()
        finally:
            self._may_beat = True
        self.do({"op": "serve_for", "login": answer["login"]})
        self.is_elevated = True

    def send(self, request: Request, payload: bytes = b"") -> None:
        self.send_encoded(wire.encode(request, payload))

    def send_encoded(self, data: bytes) -> None:
        with self._sending:
            self._stream.write(data)
            self._spoke = time.monotonic()

    def keep_alive(self) -> None:
        if self._may_beat and time.monotonic() - self._spoke > _BEAT_SECONDS:
            self.send_encoded(wire.encode({}))

    def take(self) -> Heard | None:
        """The next message, if it has arrived already. Its bytes are then in `payload`."""
        try:
            while (taken := self._decoder.take()) and not taken[0]:
                pass  # a heartbeat
            if not taken:
                return None
            message, self.payload = taken
            heard: Heard = (
                {"e": "line", "line": message} if "n" in message else check.reply(message)
            )
        except (ValueError, check.Malformed) as error:
            raise LinkError(f"the host sent nonsense: {error}.", final=True) from None
        if heard["e"] == "refusal":
            debug.log.debug("refused: %s\n%s", heard["text"], heard.get("traceback", ""))
            report = f" Please report it, with {debug.saved_log()}." if "traceback" in heard else ""
            raise Refused(heard["text"][:1000] + report)
        return heard

    def receive(self, seconds: float) -> Heard | None:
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

    def ask(self, request: Request, kind: TypeForm[T], on_other: OnOther | None = None) -> T:
        try:
            return check.checked(kind, self.do(request, on_other))
        except check.Malformed as error:
            raise Refused(f"its agent's answer cannot be read: {error}.") from None

    def do(self, request: Request, on_other: OnOther | None = None) -> object:
        debug.log.debug("asking: %s", request["op"])
        self.send(request)
        deadline = time.monotonic() + _ANSWER_SECONDS
        while time.monotonic() < deadline:
            if not (heard := self.receive(1.0)):
                continue
            if heard["e"] == "answer":
                return heard["answer"]
            if on_other:
                on_other(heard, self.payload)
                deadline = time.monotonic() + _ANSWER_SECONDS
        raise LinkError("it has not answered for 5 minutes. Is a file system hung?", final=True)

    def close(self) -> None:
        self._stream.close()
