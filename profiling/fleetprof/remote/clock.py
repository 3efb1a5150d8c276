"""The controller's clock, and how each host's relates to it."""

import threading
import time
from dataclasses import dataclass

from fleetprof.remote.session import SILENCE_SECONDS, Message, Session
from fleetprof.remote.stream import LinkError

_EPOCH = time.time() - time.monotonic()
_PINGS = 5
_MOST_PINGS = 25
_GOOD_ERROR = 0.0003
_FAR = 0.005
_DRIFT = 50e-6  # what an ordinary crystal may gain or lose
# Pings sent together queue behind each other, which makes their error a hundredfold.
_one_at_a_time = threading.Lock()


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


def measure(session: Session) -> Sync:
    best = _once(session)
    # On a long link the delay is the error, and taking turns would only take time.
    has_turn = False
    if best.error < _FAR or (best := min(best, _once(session), key=_error)).error < _FAR:
        while not (has_turn := _one_at_a_time.acquire(timeout=1)):
            session.keep_alive()
    try:
        began = time.monotonic()
        for count in range(_MOST_PINGS):
            if count >= _PINGS and (best.error < _GOOD_ERROR or not has_turn):
                break
            best = min(best, _once(session), key=_error)
            if has_turn and time.monotonic() - began > 0.25:
                break
        return best
    finally:
        if has_turn:
            _one_at_a_time.release()


def _error(sync: Sync) -> float:
    return sync.error


def _once(session: Session) -> Sync:
    ping(session)
    taken = session.receive(4 * SILENCE_SECONDS)
    if not taken or "pong" not in taken[0]:
        raise LinkError("it did not answer a ping.")
    return Sync.from_pong(taken[0])
