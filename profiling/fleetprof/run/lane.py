"""The thread that talks to one host. It does I/O only, and tells the fleet what it hears."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fleetprof.protocol import wire
from fleetprof.run.links import clock
from fleetprof.run.links.session import CONNECT_SECONDS, Message, Refused, Session
from fleetprof.spec.host import Route
from fleetprof.store.log import Appender
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

_RESYNC_SECONDS = 15.0
_HUNG_SECONDS = 600.0
_MOST_REATTACHES = 5
_LONGEST_EVENT = 1 << 20
# Hundreds of handshakes at once would only make each other time out.
_connecting = threading.Semaphore(48)


class Abandoned(Exception):
    """The fleet no longer needs this lane."""


@dataclass(frozen=True)
class Door:
    """How to get to an agent."""

    route: Route
    python: str | None = None
    password: str | None = None


class Lane:
    def __init__(
        self, name: str, door: Door, connector: Connector, post: Callable[["Lane", Message], None]
    ) -> None:
        self.name, self.door = name, door
        self._connector, self._post = connector, post
        self._session: Session | None = None
        self._unacked: deque[Message] = deque()
        self._unsent: list[Message] = []
        self._count = 0
        self._is_following = False
        self._has_same_boot = True
        self._lock = threading.Lock()
        self._abandoned = threading.Event()
        self.folder = ""  # the run's, on the host
        self.patience = 15.0  # for a lost host to come back
        self.seen = 0
        self.sync: clock.Sync | None = None
        self.journal: Appender | None = None
        self.journal_room = float("inf")
        self.has_finished = False
        self.last_word: Message | None = None

    @property
    def is_clean(self) -> bool:
        """If not, its folder stays on the host, for `kill-stragglers` or `collect` to find."""
        return self.last_word is None or bool(self.last_word.get("complete"))

    @property
    def session(self) -> Session:
        if self._session is None or self._abandoned.is_set():
            raise Abandoned
        return self._session

    def tell(self, news: str, **fields: Any) -> None:
        self._post(self, {"news": news, **fields})

    def connect(self, seconds: float = CONNECT_SECONDS) -> None:
        self.hang_up()
        with _connecting:
            self._session = Session.open(
                self._connector, self.door.route, self.door.python, seconds
            )

    def await_signal(self, signal: threading.Event) -> None:
        while not signal.wait(0.25):
            try:
                self.session.receive(0)
            except LinkError:
                signal.wait()  # the next step connects again
        if self._abandoned.is_set():
            raise Abandoned

    def synchronise(self, turns: clock.Turns) -> None:
        self.sync = turns.measure(self.session)
        self.tell("clock", sync=self.sync)

    def reopen(self) -> Message | None:
        """Take up the run's folder on a new connection. None: it is not there."""
        found: Message | None = self.session.ask("open", path=self.folder)
        self._has_same_boot = not found or found["same_boot"]
        if found and found["needs_root"]:
            self.session.elevate(self.door.password)
            self.session.ask("open", path=self.folder)
        return found

    def persist(self, step: Callable[[], None], resume: Callable[[], object]) -> None:
        """Do a step that is safe to repeat, through lost connections."""
        for _ in range(100):
            try:
                return step()
            except LinkError as error:
                if error.final or self._abandoned.is_set():
                    raise
                self.tell("silent", text=str(error))
                self._reconnect(error, resume)
                self.tell("back")
        raise LinkError("its connection keeps dropping.")

    def _reconnect(self, error: LinkError, resume: Callable[[], object]) -> None:
        deadline, pause = time.monotonic() + self.patience, 0.05
        while (left := deadline - time.monotonic()) > 0:
            try:
                self.connect(max(2.0, min(left, 5.0)))
                resume()
                return
            except LinkError as again:
                if again.final:
                    raise
            if self._abandoned.wait(pause):
                raise Abandoned
            pause = min(2 * pause, 1.0)
        raise error

    def command(self, op: str, **fields: Any) -> None:
        """Queue a command. It is sent again after a lost connection, until acknowledged."""
        with self._lock:
            self._count += 1
            self._unsent.append({"op": op, "ack": self._count, **fields})

    def flush(self) -> None:
        if not self._unsent:
            return
        with self._lock:
            if not self._unsent or not self._is_following or not self._session:
                return
            batch, self._unsent = self._unsent, []
            self._unacked += batch
            try:
                self._session.send_encoded(b"".join(map(wire.encode, batch)))
            except LinkError:
                self._session.close()  # which the reader notices

    def follow(self, role: str, wait: float | None = None) -> None:
        """Pass on the journal until the run has finished on this host."""
        self.persist(lambda: self._follow(role, wait), self._resume)

    def _resume(self) -> None:
        if not self.reopen():
            raise Refused("the run's folder is gone from this host.")

    def _follow(self, role: str, wait: float | None) -> None:
        try:
            for _ in range(_MOST_REATTACHES):
                if self._attach_once(role, wait):
                    return
                self._resume()  # the supervisor has died; attaching again starts its recovery
        finally:
            self._is_following = False
            if self.journal:
                self.journal.flush()
        raise Refused("its supervisor keeps dying, so the clean-up cannot be verified.")

    def _attach_once(self, role: str, wait: float | None) -> bool:
        session, pinged, is_caught_up = self.session, time.monotonic(), False
        session.send({"ask": "attach", "seen": self.seen, "role": role, "wait": wait})
        with self._lock:
            self._unsent, self._is_following = [*self._unacked, *self._unsent], True
            self._unacked.clear()
        self.flush()
        is_answered = is_over = is_supervised = False
        answered = pinged
        while not (is_answered and is_over):
            message = (session.take() or self._await_message(session) or ({}, b""))[0]
            if "e" in message:
                self._record(message)
                is_over = is_over or (self.has_finished and (is_caught_up or self.is_clean))
            elif "ack" in message:
                answered = time.monotonic()
                with self._lock:
                    while self._unacked and self._unacked[0]["ack"] <= message["ack"]:
                        self._unacked.popleft()
            elif "live" in message or "dropped" in message:
                self._post(self, message | {"news": "live"})
            elif "pong" in message and self.sync and self._has_same_boot:
                if (sync := clock.Sync.from_pong(message)).improves_on(self.sync):
                    self.sync = sync
                    self.tell("clock", sync=sync)
            elif "refusal" in message:
                raise Refused(str(message["refusal"])[:1000])
            elif "caught_up" in message:
                is_caught_up = True
                self.tell("caught_up")
            if "answer" in message:
                is_answered, is_supervised = True, bool(message["answer"])
            is_over = is_over or "detached" in message
            if time.monotonic() - pinged > _RESYNC_SECONDS:
                pinged = time.monotonic()
                if pinged - answered > _HUNG_SECONDS:
                    raise Refused("its supervisor has hung for 10 minutes. Is a file system stuck?")
                clock.ping(session)
                self.command("status")
                self.flush()
        # With no supervisor and no event, the run was never started here.
        return self.has_finished or (self.last_word is None and not is_supervised)

    def _await_message(self, session: Session) -> tuple[Message, bytes] | None:
        if self.journal:
            self.journal.flush()
        return session.receive(1.0)

    def _record(self, event: Message) -> None:
        if not isinstance(event["n"], int) or event["n"] <= self.seen:
            return
        line = wire.encode(event)
        self.journal_room -= len(line)
        if self.journal_room < 0 or len(line) > _LONGEST_EVENT:
            raise LinkError("the host sent more events than max_bytes allows.", final=True)
        if self.journal:
            self.journal.add(line)
        self.note(event)

    def note(self, event: Message) -> None:
        self.seen, self.has_finished = event["n"], event["e"] == "finished"
        self.last_word = event
        self._post(self, event | {"news": "event"})

    def hang_up(self) -> None:
        if self._session:
            self._session.close()

    def abandon(self) -> None:
        self._abandoned.set()
        self.hang_up()
