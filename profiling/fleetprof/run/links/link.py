"""The thread that talks to one host. It does I/O only, and posts what it hears to the fleet."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

from fleetprof import debug
from fleetprof.protocol import VERSION, wire
from fleetprof.protocol.check import Malformed
from fleetprof.protocol.commands import Command, Role
from fleetprof.protocol.events import Event, Finished
from fleetprof.protocol.replies import Live
from fleetprof.protocol.requests import Open, Opened
from fleetprof.run.links import clock
from fleetprof.run.links.session import CONNECT_SECONDS, Heard, Refused, Session
from fleetprof.spec.host import Host, Route
from fleetprof.store.entries import Clock, HostEntry
from fleetprof.store.log import Appender, as_event, journal_path, read_entries
from fleetprof.store.manifest import Manifest
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

_RESYNC_SECONDS = 15.0
_HUNG_SECONDS = 600.0
_MOST_REATTACHES = 5
_LONGEST_EVENT = 1 << 20
_SPARE_JOURNAL_BYTES = 1 << 26
# Hundreds of handshakes at once would only make each other time out.
_connecting = threading.Semaphore(48)


class Abandoned(Exception):
    """The fleet no longer needs this link."""


class Transfer(TypedDict):
    e: Literal["transfer"]
    host: str
    done: int
    total: int


class Passed(TypedDict):
    """The supervisor is there; the journal has come so far, or in full; a live sample was left
    out; the thread has ended.
    """

    e: Literal["answered", "caught_up", "followed", "dropped", "closed"]
    host: str


LinkEvent = HostEntry | Transfer | Passed
Posted = (
    tuple[Literal["event"], str, Event]
    | tuple[Literal["live"], str, Live]
    | tuple[Literal["link"], str, LinkEvent]
)


class AgentAddress(NamedTuple):
    route: Route
    python: str | None
    password: str | None

    @classmethod
    def of(cls, host: Host, password: str | None) -> "AgentAddress":
        return cls(host.route, host.tools.get("python"), password)


def addresses_in(manifest: Manifest, password: str | None) -> dict[str, AgentAddress]:
    """Of the hosts that a stored run reached."""
    return {
        name: AgentAddress(Route.from_stored(host["route"]), host["python"], password)
        for name, host in manifest["hosts"].items()
        if "unreachable" not in host
    }


class HostLink:
    def __init__(
        self, name: str, address: AgentAddress, connector: Connector, post: Callable[[Posted], None]
    ) -> None:
        self.name, self._address, self._connector, self._post = name, address, connector, post
        self._session: Session | None = None
        self._unacked: deque[Command] = deque()
        self._unsent: list[Command] = []
        self._sender, self._count = secrets.token_hex(4), 0
        self._is_following = False
        self._has_same_boot = True
        self._lock = threading.Lock()
        self._abandoned = threading.Event()
        self._clock: Clock | None = None
        self._folder, self._version, self._journal_room = "", VERSION, float("inf")
        self.patience = 15.0  # for a lost host to come back
        self.journal: Appender | None = None
        self.seen = 0
        self.finished: Finished | None = None  # if that is the last event so far

    @property
    def is_clean(self) -> bool:
        """If not, its folder stays on the host, for `kill-stragglers` or `collect` to find."""
        return self.finished["complete"] if self.finished else not self.seen

    @property
    def session(self) -> Session:
        if self._session is None or self._abandoned.is_set():
            raise Abandoned
        return self._session

    def post(self, event: LinkEvent) -> None:
        self._post(("link", self.name, event))

    def trouble(self, text: str, lost: bool = False) -> None:
        self.post({"e": "trouble", "host": self.name, "text": text, "lost": lost})

    def turn_to(self, folder: str) -> None:
        """From now on it is about the run in this folder on the host."""
        self._folder, self.seen, self.finished = folder, 0, None

    def keep_journal(self, run: Path, manifest: Manifest) -> None:
        """Go on with the copy in a run's local folder. What that holds is posted again."""
        self.turn_to(manifest["hosts"][self.name]["folder"])
        self._version = manifest["format"]
        self._journal_room = manifest["max_bytes"] + _SPARE_JOURNAL_BYTES
        for line in read_entries(path := journal_path(run, self.name)):
            self._take_line(line)
        self.journal = Appender(path)

    def connect(self, seconds: float = CONNECT_SECONDS) -> None:
        self.hang_up()
        with _connecting:
            route, python = self._address.route, self._address.python
            self._session = Session.open(self._connector, route, python, seconds)

    def await_signal(self, signal: threading.Event) -> None:
        while not signal.wait(0.25):
            try:
                self.session.receive(0)
            except LinkError:
                while not (signal.wait(0.25) or self._abandoned.is_set()):
                    pass  # the next step connects again
        if self._abandoned.is_set():
            raise Abandoned

    def synchronise(self, sync: clock.ClockSync) -> None:
        self._clock = sync.measure(self.name, self.session)
        self.post(self._clock)

    def reopen(self) -> Opened | None:
        """Take up the run's folder on a new connection. None: it is not there."""
        request: Open = {"op": "open", "path": self._folder}
        if found := self.session.ask(request, Opened | None):
            self._has_same_boot, self._version = found["same_boot"], found["protocol"]
            if found["needs_root"]:
                self.session.elevate(self._address.password)
                self.session.do(request)
        return found

    def persist(self, step: Callable[[], object], resume: Callable[[], object]) -> None:
        """Do a step that is safe to repeat, through lost connections."""
        for _ in range(100):
            try:
                step()
                return
            except LinkError as error:
                if error.final or self._abandoned.is_set():
                    raise
                self.post({"e": "silent", "host": self.name, "text": str(error)})
                self._reconnect(error, resume)
                self.post({"e": "back", "host": self.name})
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

    def command(self, command: Command) -> None:
        """Queue a command. It is sent again after a lost connection, until acknowledged."""
        with self._lock:
            self._count += 1
            command["sender"], command["ack"] = self._sender, self._count
            self._unsent.append(command)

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

    def follow(self, role: Role, wait: float | None = None) -> None:
        """Pass on the journal until the run has finished on this host."""
        self.persist(lambda: self._follow(role, wait), self._resume)

    def _resume(self) -> None:
        if not self.reopen():
            raise Refused("the run's folder is gone from this host.")

    def _follow(self, role: Role, wait: float | None) -> None:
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

    def _attach_once(self, role: Role, wait: float | None) -> bool:
        session, pinged = self.session, time.monotonic()
        session.send({"op": "attach", "seen": self.seen, "role": role, "wait": wait})
        with self._lock:
            self._unsent, self._is_following = [*self._unacked, *self._unsent], True
            self._unacked.clear()
        self.flush()
        is_answered = is_over = is_supervised = is_caught_up = False
        answered = pinged
        while not (is_answered and is_over):
            heard = session.take() or self._await_message(session)
            if heard is None:
                pass
            elif heard["e"] == "line":
                self._take_line(heard["line"])
                is_over |= bool(self.finished) and (is_caught_up or self.is_clean)
            elif heard["e"] == "ack":
                answered = time.monotonic()
                with self._lock:
                    while self._unacked and self._unacked[0]["ack"] <= heard["ack"]:
                        self._unacked.popleft()
            elif heard["e"] == "answer":
                is_answered, is_supervised = True, bool(heard["answer"])
            else:
                is_caught_up |= heard["e"] == "caught_up"
                is_over |= heard["e"] == "detached"
                self._pass_on(heard)
            if time.monotonic() - pinged > _RESYNC_SECONDS:
                pinged = time.monotonic()
                if pinged - answered > _HUNG_SECONDS:
                    raise Refused("its supervisor has hung for 10 minutes. Is a file system stuck?")
                clock.ping(session)
                self.command({"op": "roles"})  # for its acknowledgement
                self.flush()
        # With no supervisor and no event, the run was never started here.
        return bool(self.finished) or not (self.seen or is_supervised)

    def _pass_on(self, heard: Heard) -> None:
        if heard["e"] == "live":
            self._post(("live", self.name, heard))
        elif heard["e"] == "caught_up" or heard["e"] == "dropped":
            self.post({"e": heard["e"], "host": self.name})
        elif heard["e"] == "roles":
            self.post({"e": "answered", "host": self.name})
        elif heard["e"] == "pong" and self._clock and self._has_same_boot:
            newer = clock.from_pong(self.name, heard)
            if clock.improves(newer, self._clock):
                self._clock = newer
                self.post(newer)

    def _await_message(self, session: Session) -> Heard | None:
        if self.journal:
            self.journal.flush()
        return session.receive(1.0)

    def _take_line(self, line: dict[str, Any]) -> None:
        """It is stored as it came, even if we cannot read it."""
        if not isinstance(line.get("n"), int) or line["n"] <= self.seen:
            return
        data = wire.encode(line)
        self._journal_room -= len(data)
        if self._journal_room < 0 or len(data) > _LONGEST_EVENT:
            raise LinkError("the host sent more events than max_bytes allows.", final=True)
        if self.journal:
            self.journal.add(data)
        self.seen = line["n"]
        try:
            event = as_event(line, self._version)
        except Malformed as error:
            self.trouble(f"it sent an event that cannot be read: {error}.")
            return
        self.finished = event if event["e"] == "finished" else None
        if event["e"] == "problem":
            debug.log.error("%s\n%s", event["text"], event.get("traceback", ""))
        self._post(("event", self.name, event))

    def hang_up(self) -> None:
        if self._session:
            self._session.close()

    def abandon(self) -> None:
        self._abandoned.set()
        self.hang_up()
