"""The controller's clock, and how each host's relates to it."""

import threading
import time
from dataclasses import dataclass

from fleetprof.run.links.session import SILENCE_SECONDS, Message, Session
from fleetprof.transports.stream import LinkError

_EPOCH = time.time() - time.monotonic()
_PINGS = 5
_MOST_PINGS = 25
_GOOD_ERROR = 0.0003
_TURN_SECONDS = 0.01
_FAR = 0.002
_FAR_ENOUGH = 3
_DRIFT = 50e-6  # what an ordinary crystal may gain or lose


def now() -> float:
    """Unix time that never steps."""
    return _EPOCH + time.monotonic()


@dataclass(frozen=True, slots=True)
class Sync:
    time: float
    shift: float  # added to the host's monotonic time, it gives the controller's time
    error: float  # half the round trip
    offset: float  # the host's wall clock minus the controller's

    @classmethod
    def from_pong(cls, pong: Message) -> "Sync":
        received = now()
        error = (received - float(pong["pong"])) / 2
        middle = received - error
        wall = time.time() - error
        return cls(middle, middle - float(pong["t"]), error, float(pong["wall"]) - wall)

    def improves_on(self, earlier: "Sync") -> bool:
        return self.error < earlier.error + _DRIFT * (self.time - earlier.time)


def ping(session: Session) -> None:
    session.send({"ping": now()})


class Turns:
    """Pings sent together queue behind each other, which makes their error a hundredfold."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._far_in_a_row = 0

    def measure(self, session: Session) -> Sync:
        while not self._lock.acquire(timeout=1):
            session.keep_alive()
        try:
            # On long links the delay is the error, and taking turns would only take time.
            if self._far_in_a_row < _FAR_ENOUGH:
                best = _best(session, _MOST_PINGS, _TURN_SECONDS)
                self._far_in_a_row = self._far_in_a_row + 1 if best.error > _FAR else 0
                return best
        finally:
            self._lock.release()
        return _best(session, _PINGS, float("inf"))


def _best(session: Session, most: int, seconds: float) -> Sync:
    deadline = time.monotonic() + seconds
    best = _once(session)
    for count in range(1, most):
        if count >= _PINGS and (best.error < _GOOD_ERROR or time.monotonic() > deadline):
            break
        best = min(best, _once(session), key=_error)
    return best


def _error(sync: Sync) -> float:
    return sync.error


def _once(session: Session) -> Sync:
    ping(session)
    taken = session.receive(4 * SILENCE_SECONDS)
    if not taken or "pong" not in taken[0]:
        raise LinkError("it did not answer a ping.")
    return Sync.from_pong(taken[0])
