"""The controller's clock, and how each host's relates to it."""

import threading
import time

from fleetprof.protocol.replies import Pong
from fleetprof.run.links.session import SILENCE_SECONDS, Session
from fleetprof.store.entries import Clock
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


def ping(session: Session) -> None:
    session.send({"op": "ping", "sent": now()})


def from_pong(host: str, pong: Pong) -> Clock:
    received = now()
    error = (received - pong["sent"]) / 2
    middle = received - error
    shift, offset = middle - pong["t"], pong["wall"] - (time.time() - error)
    return Clock(e="clock", t=middle, host=host, shift=shift, error=error, offset=offset)


def improves(newer: Clock, earlier: Clock) -> bool:
    return newer["error"] < earlier["error"] + _DRIFT * (newer["t"] - earlier["t"])


class ClockSync:
    """Pings sent together queue behind each other, which makes their error a hundredfold."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._far_in_a_row = 0

    def measure(self, host: str, session: Session) -> Clock:
        while not self._lock.acquire(timeout=1):
            session.keep_alive()
        try:
            # On long links the delay is the error, and taking turns would only take time.
            if self._far_in_a_row < _FAR_ENOUGH:
                best = _best(host, session, _MOST_PINGS, _TURN_SECONDS)
                self._far_in_a_row = self._far_in_a_row + 1 if best["error"] > _FAR else 0
                return best
        finally:
            self._lock.release()
        return _best(host, session, _PINGS, float("inf"))


def _best(host: str, session: Session, most: int, seconds: float) -> Clock:
    deadline = time.monotonic() + seconds
    best = _once(host, session)
    for count in range(1, most):
        if count >= _PINGS and (best["error"] < _GOOD_ERROR or time.monotonic() > deadline):
            break
        best = min(best, _once(host, session), key=lambda one: one["error"])
    return best


def _once(host: str, session: Session) -> Clock:
    ping(session)
    heard = session.receive(4 * SILENCE_SECONDS)
    if not heard or heard["e"] != "pong":
        raise LinkError("it did not answer a ping.")
    return from_pong(host, heard)
