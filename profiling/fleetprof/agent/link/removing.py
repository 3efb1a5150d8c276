"""Removing a run's folder, which may take long, while the relay goes on being heard."""

import os
import time

from fleetprof.agent.errors import Refusal
from fleetprof.agent.scratch import Scratch
from fleetprof.protocol import requests

_LOCK_SECONDS = 10


class Removal:
    def __init__(self, run: Scratch) -> None:
        import threading

        self.run = run
        self._error: Exception | None = None
        # A supervisor that has just said "finished" may need a moment to go.
        deadline = time.monotonic() + _LOCK_SECONDS
        while run.has_started() and run.lock() is None:
            if time.monotonic() > deadline:
                raise Refusal("the run is still going. End it with kill-stragglers first.")
            time.sleep(0.002)
        # One call to remove a huge file could hold up the relay's heartbeat.
        self._thread = threading.Thread(target=self._remove, daemon=True)
        self._thread.start()

    def _remove(self) -> None:
        try:
            self.run.remove()
        except Exception as error:
            self._error = error

    def outcome(self, seconds: float) -> requests.Removal:
        self._thread.join(seconds)
        if self._thread.is_alive():
            return "going"
        if isinstance(self._error, PermissionError) and os.geteuid():
            return "needs-root"
        if self._error:
            raise self._error
        return "done"
