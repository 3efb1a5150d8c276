"""Sending a host the program of a collector, from the controller's own environment."""

import contextlib
import threading
from collections.abc import Mapping
from pathlib import Path

from fleetprof import debug
from fleetprof.protocol import transfer
from fleetprof.run.links.session import Session
from fleetprof.transports.stream import LinkError


class Courier:
    """For one host, which can have only the programs in `offered`, and each once a connection."""

    def __init__(self, offered: Mapping[str, Path]) -> None:
        self._offered = offered
        self._sent: dict[str, Session] = {}
        self._is_over = threading.Event()

    def send(self, session: Session, name: str) -> None:
        """A host that gets none says so with its recording."""
        path = self._offered[name]
        try:
            for piece, payload in transfer.pieces(str(path), name, path.stat()):
                if self._is_over.is_set():
                    return
                session.send({"op": "program", "piece": piece}, payload)
        except OSError as error:
            debug.log.debug("%s cannot be sent: %s", path, error)

    def on_wanted(self, session: Session, name: str) -> None:
        """In a thread of its own, since the host's events must go on being read."""

        def send() -> None:
            with contextlib.suppress(LinkError):
                self.send(session, name)

        if name in self._offered and self._sent.get(name) is not session:
            self._sent[name] = session
            threading.Thread(target=send, daemon=True).start()

    def close(self) -> None:
        self._is_over.set()
