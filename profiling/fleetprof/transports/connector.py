"""Starting a command on a host, by whichever transport its route names."""

import contextlib
import random
import resource
import threading
import time
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

from fleetprof.spec.host import Route
from fleetprof.transports import causes, openssh, srun
from fleetprof.transports.process import ProcessStream
from fleetprof.transports.sshconfig import Resolver, Settings
from fleetprof.transports.stream import LinkError, Stream

if TYPE_CHECKING:
    from fleetprof.transports.fabric import Fabric

_FILES_PER_HOST = 8  # a child's pipes while it starts, and the files being collected
_RETRY_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6)


class Connector:
    """Make it before a live display starts: it may ask for a key's passphrase."""

    def __init__(self, routes: Sequence[Route]) -> None:
        _allow_open_files(256 + _FILES_PER_HOST * len(routes))
        self._resolver = Resolver()
        self._lock = threading.Lock()
        self._doors: dict[Hashable, _Door] = {}
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._needs_openssh: set[Route] = set()
        self._closed = threading.Event()
        self._fabric: Fabric | None = None
        if first := next((route for route in routes if route.transport == "fabric"), None):
            with contextlib.suppress(LinkError):  # `open` meets it again, and reports it
                self._shared_fabric().prepare(self._resolver.settings(first))

    def open(self, route: Route, argv: Sequence[str], *, timeout: float) -> Stream:
        """Start `argv` on the host. Call it from any number of threads. Raises LinkError.

        Time spent in line for a server that is letting others in is not counted in `timeout`.
        """
        if self._closed.is_set():
            raise causes.closed()
        try:
            stream = self._start(route, argv, timeout)
        except OSError as error:  # out of descriptors, processes or memory
            raise LinkError(f"the controller cannot connect: {error}. Check its ulimit.") from None
        with self._lock:
            if not self._closed.is_set():
                self._streams.add(stream)
                return stream
        stream.close()
        raise causes.closed()

    def close(self) -> None:
        """Close every stream, and the connections to jump hosts. Safe to repeat."""
        with self._lock:
            self._closed.set()
            streams = list(self._streams)
        if self._fabric:  # first, so that no stream waits on a jump host that is gone
            self._fabric.close()
        for stream in streams:
            stream.close()

    def _start(self, route: Route, argv: Sequence[str], timeout: float) -> Stream:
        if route.transport == "local":
            return ProcessStream(argv)
        if route.transport == "srun":
            return srun.connect(route.address, argv, timeout)
        settings = self._resolver.settings(route)
        if route.transport == "fabric" and route not in self._needs_openssh:
            from fleetprof.transports.fabric import NeedsOpenssh, Unlocked

            try:
                return self._log_in(settings, argv, timeout, self._shared_fabric())
            except Unlocked:
                return self._start(route, argv, timeout)
            except NeedsOpenssh:
                self._needs_openssh.add(route)
        return self._log_in(settings, argv, timeout, None)

    def _log_in(
        self, settings: Settings, argv: Sequence[str], timeout: float, fabric: "Fabric | None"
    ) -> Stream:
        connect = fabric.connect if fabric else openssh.connect
        # Fabric logs in to a jump host once; ssh does so for every host behind it.
        first = settings if fabric else settings.hops[0]
        server = first.get("proxycommand") or (first.hostname, first.port)
        with self._doors.setdefault(server, _Door()).turn():
            deadline = time.monotonic() + timeout
            for pause in _RETRY_PAUSES:
                try:
                    return connect(settings, argv, deadline)
                except causes.Dropped:
                    pause *= random.uniform(0.5, 1.5)
                    if time.monotonic() + 2 * pause > deadline or self._closed.wait(pause):
                        raise
            return connect(settings, argv, deadline)

    def _shared_fabric(self) -> "Fabric":
        with self._lock:
            if self._fabric is None:
                from fleetprof.transports.fabric import Fabric

                self._fabric = Fabric()
            return self._fabric


class _Door:
    """Keeps the logins under way at one server below sshd's default MaxStartups, which is 10."""

    _WIDTH = 8
    _PATIENCE = 3.0

    def __init__(self) -> None:
        self._places = threading.Semaphore(self._WIDTH)
        self._last_entry = 0.0

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        # When the line stops moving, all go ahead: dead hosts must not keep live ones waiting.
        while not (placed := self._places.acquire(timeout=self._PATIENCE)):
            if time.monotonic() - self._last_entry > self._PATIENCE:
                break
        try:
            yield
            self._last_entry = time.monotonic()
        finally:
            if placed:
                self._places.release()


def _allow_open_files(count: int) -> None:
    # No higher than is needed, since apps on local hosts inherit it.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        most = count if hard == resource.RLIM_INFINITY else min(count, hard)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
