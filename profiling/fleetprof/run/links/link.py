"""The thread that talks to one host. It does I/O only, and posts what it hears to the fleet."""

import contextlib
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
from fleetprof.protocol.requests import Dislodge, Dislodged, Open, Opened
from fleetprof.run.links import clock
from fleetprof.run.links.copies import Copier
from fleetprof.run.links.programs import Courier
from fleetprof.run.links.session import CONNECT_SECONDS, Heard, Refused, Session
from fleetprof.spec.host import Host, Route
from fleetprof.store.entries import Clock, HostEntry
from fleetprof.store.log import Appender, as_event, journal_path, log_path, read_entries
from fleetprof.store.manifest import Manifest
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

GONE = "the run's folder is gone from this host."
_RESYNC_SECONDS = 15.0
# A supervisor that has not answered for this long is woken, in case somebody has stopped it. Once
# it has been told to finish it is killed then too, and otherwise after `hung_seconds`.
_UNANSWERED_SECONDS = 8.0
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
        self.name, self.address, self._connector, self._post = name, address, connector, post
        self._session: Session | None = None
        self._unacked: deque[Command] = deque()
        self._unsent: list[Command] = []
        self._sender, self._count = secrets.token_hex(4), 0
        self._is_following = False
        self._has_same_boot = True
        self._stays_root = False
        self._lock = threading.Lock()
        self._abandoned = threading.Event()
        self._clock: Clock | None = None
        self.folder, self._version, self._journal_room = "", VERSION, float("inf")
        self.patience = 15.0  # for a lost host to come back
        self.hung_seconds = 120.0
        self.is_bare = False  # the run has no collector on this host
        self.copier: Copier | None = None
        self.courier: Courier | None = None
        self._is_finishing = False
        self._answered = 0.0  # when the supervisor last owed us no answer
        self._kills = 0
        self.journal: Appender | None = None
        self._record: tuple[Path, int] | None = None  # the run's log, and its inode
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
        self.folder, self.seen, self.finished = folder, 0, None
        self._is_finishing, self._kills = False, 0
        self._unacked.clear()
        self._unsent.clear()

    def keep_journal(self, run: Path, manifest: Manifest) -> None:
        """Go on with the copy in a run's local folder. What that holds is posted again."""
        self.folder = manifest["hosts"][self.name]["folder"]
        self._version = manifest["format"]
        self._journal_room = manifest["max_bytes"] + _SPARE_JOURNAL_BYTES
        for line in read_entries(path := journal_path(run, self.name)):
            self._take_line(line)
        self.journal = Appender(path)
        self._record = log_path(run), log_path(run).stat().st_ino

    def _flush_journal(self) -> None:
        if self.journal and self._record:
            with contextlib.suppress(OSError):
                if self._record[0].stat().st_ino != self._record[1]:
                    raise Refused("its record was deleted, and another command has taken over.")
            self.journal.flush()

    def connect(self, seconds: float = CONNECT_SECONDS) -> None:
        self.hang_up()
        with _connecting:
            route, python = self.address.route, self.address.python
            self._session = Session.open(self._connector, route, python, seconds, self.is_bare)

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
        request: Open = {"op": "open", "path": self.folder}
        if found := self.session.ask(request, Opened | None):
            self._has_same_boot, self._version = found["same_boot"], found["protocol"]
            if found["needs_root"] or (self._stays_root and not self.session.is_elevated):
                self.session.elevate(self.address.password)
                self.session.do(request)
        return found

    def resume(self) -> None:
        if not self.reopen():
            raise Refused(GONE)

    def become_root(self) -> bool:
        """Go on under sudo, if that may be had, also on later connections."""
        self._stays_root = True
        try:
            self.persist(self.reopen, self.reopen)
        except Refused as error:
            debug.log.debug("no sudo: %s", error)
            self._stays_root = False
        return self._stays_root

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
            self._is_finishing |= command["op"] == "finish"

    def flush(self) -> None:
        if not (self._unsent or (self.copier and self.copier.is_behind())):
            return
        with self._lock:
            if not self._is_following or not self._session:
                return
            batch, self._unsent = self._unsent, []
            self._unacked += batch
            copies = self.copier.messages() if self.copier else ()
            try:
                self._session.send_encoded(b"".join([*copies, *map(wire.encode, batch)]))
            except LinkError:
                self._session.close()  # which the reader notices

    def follow(self, role: Role, wait: float | None = None) -> None:
        """Pass on the journal until the run has finished on this host."""
        self._answered = time.monotonic()
        self.persist(lambda: self._follow(role, wait), self._return)

    def _return(self) -> None:
        self.resume()
        self._answered = time.monotonic()  # the silence was the link's

    def _follow(self, role: Role, wait: float | None) -> None:
        deaths = 0
        try:
            while deaths < _MOST_REATTACHES:
                outcome = self._attach_once(role, wait)
                self._is_following = False
                if outcome == "over":
                    return
                if outcome == "unanswered":
                    deaths += self._dislodge()
                else:
                    deaths += 1
                    self._return()  # attaching again starts its recovery
        finally:
            self._is_following = False
            self._flush_journal()
        raise Refused(
            "its supervisor keeps dying or hanging, so the clean-up cannot be verified. "
            "Is a file system stuck?"
        )

    def _dislodge(self) -> bool:
        """Whether the supervisor was to be killed. The one that takes over gets twice as long."""
        allowed = _UNANSWERED_SECONDS if self._is_finishing else self.hung_seconds
        may_kill: bool = time.monotonic() - self._answered >= allowed * 2**self._kills
        self.connect()  # the relay may be stuck as it writes to the supervisor
        self.resume()
        request: Dislodge = {"op": "dislodge", "may_kill": may_kill}
        if (done := self.session.ask(request, Dislodged)) == "needs-root":
            self.session.elevate(self.address.password)
            self.resume()
            done = self.session.ask(request, Dislodged)
        debug.log.debug("its supervisor does not answer; dislodging it: %s", done)
        if may_kill:
            self._kills += 1
            self._answered = time.monotonic()
        return may_kill

    def _attach_once(self, role: Role, wait: float | None) -> Literal["over", "died", "unanswered"]:
        session = self.session
        began = pinged = called = time.monotonic()
        session.send({"op": "attach", "seen": self.seen, "role": role, "wait": wait})
        with self._lock:
            self._unsent, self._is_following = [*self._unacked, *self._unsent], True
            self._unacked.clear()
            if self.copier:
                self.copier.rewind()
        self.flush()
        is_answered = is_over = is_supervised = is_caught_up = False
        while not (is_answered and is_over):
            owes_answer = bool(self._unacked) or not is_caught_up
            heard = session.take() or self._await_message(session)
            now = time.monotonic()
            if not owes_answer or (heard and heard["e"] in ("line", "ack", "caught_up")):
                self._answered = now
            if heard is None:
                if is_supervised and now - max(began, self._answered) > _UNANSWERED_SECONDS:
                    return "unanswered"
            elif heard["e"] == "line":
                self._take_line(heard["line"])
                is_over |= bool(self.finished) and (is_caught_up or self.is_clean)
            elif heard["e"] == "ack":
                with self._lock:
                    while self._unacked and self._unacked[0]["ack"] <= heard["ack"]:
                        self._unacked.popleft()
            elif heard["e"] == "answer":
                is_answered, is_supervised = True, bool(heard["answer"])
            else:
                is_caught_up |= heard["e"] == "caught_up"
                is_over |= heard["e"] == "detached"
                self._pass_on(heard)
            if now - pinged > _RESYNC_SECONDS:
                pinged = now
                clock.ping(session)
            if now - called > (1.0 if self._is_finishing else _RESYNC_SECONDS) and not is_over:
                called = now
                self.command({"op": "roles"})  # for its acknowledgement
                self.flush()
        # With no supervisor and no event, the run was never started here.
        return "over" if self.finished or not (self.seen or is_supervised) else "died"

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
        self._flush_journal()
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
        if event["e"] == "wanted" and self.courier and self._session:
            self.courier.on_wanted(self._session, event["program"])
        if event["e"] == "problem":
            debug.log.error("%s\n%s", event["text"], event.get("traceback", ""))
        self._post(("event", self.name, event))

    def hang_up(self) -> None:
        if self._session:
            self._session.close()

    def abandon(self) -> None:
        self._abandoned.set()
        self.hang_up()
