"""Logging in to one server many times, without being taken for an attack."""

import contextlib
import threading
import time
from collections.abc import Hashable, Iterator

from fleetprof.transports.ssh.config import Settings
from fleetprof.transports.stream import LinkError


class LoginThrottle:
    """Keeps the logins under way at one server below sshd's default MaxStartups, which is 10."""

    _WIDTH = 8
    _PATIENCE = 3.0

    def __init__(self) -> None:
        self._places = threading.Semaphore(self._WIDTH)
        self._last_login = 0.0

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        # When no login succeeds, all go ahead: dead hosts must not keep live ones waiting.
        while not (placed := self._places.acquire(timeout=self._PATIENCE)):
            if time.monotonic() - self._last_login > self._PATIENCE:
                break
        try:
            yield
            self._last_login = time.monotonic()
        finally:
            if placed:
                self._places.release()


class _First:
    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.has_passed = False
        self.failure: tuple[float, LinkError] | None = None


class FirstLogins:
    """Of logins that are alike, one goes first. A few refusals make sshd shut out their source."""

    def __init__(self) -> None:
        self._firsts: dict[Hashable, _First] = {}

    @contextlib.contextmanager
    def turn(self, settings: Settings) -> Iterator[bool]:
        """Yields whether none has passed yet. Those who waited for one share its failure."""
        asked = time.monotonic()
        first = self._firsts.setdefault(settings.login, _First())
        with first.turn:
            if first.failure and (first.failure[0] >= asked or first.failure[1].final):
                raise first.failure[1]
            if not first.has_passed:
                try:
                    yield True
                except LinkError as error:
                    first.failure = time.monotonic(), error
                    raise
                first.has_passed, first.failure = True, None
                return
        yield False
