"""Starting a command on a host, by whichever transport its route names."""

import errno
import threading
import weakref
from collections.abc import Sequence

from fleetprof.debug import log
from fleetprof.transports import LinkError, Route, Stream, Transport, open_files, registry
from fleetprof.transports.stream import closed

_FILES_PER_HOST = 8  # a child's pipes while it starts, and the files being collected
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.EAGAIN)


class Connector:
    """Make it before a live display starts: a transport may ask for a key's passphrase."""

    def __init__(self, routes: Sequence[Route]) -> None:
        open_files.allow(256 + _FILES_PER_HOST * len(routes))
        self._lock = threading.Lock()
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._is_closed = False
        self._transports: dict[str, Transport] = {
            name: transport([route for route in routes if route.transport == name])
            for name in {route.transport for route in routes}
            if (transport := registry.named(name))
        }

    def open(self, route: Route, argv: Sequence[str], *, timeout: float) -> Stream:
        """Start `argv` by one of the routes, from any number of threads. Raises LinkError."""
        log.debug("%s: connecting by %s", route.address, route.transport)
        try:
            stream = self._start(route, argv, timeout)
        except LinkError as error:
            log.debug("%s: not connected: %s", route.address, error)
            raise
        log.debug("%s: connected", route.address)
        with self._lock:
            if not self._is_closed:
                self._streams.add(stream)
                return stream
        stream.close()
        raise closed()

    def close(self) -> None:
        """Close every stream, and what they share. Safe to repeat."""
        with self._lock:
            self._is_closed = True
            streams = list(self._streams)
        for transport in self._transports.values():  # first, or a stream may wait on a jump host
            transport.close()
        for stream in streams:
            stream.close()

    def _start(self, route: Route, argv: Sequence[str], timeout: float) -> Stream:
        if self._is_closed:
            raise closed()
        if not registry.named(route.transport):  # a stored run may name a plug-in that is gone
            text = f"the transport {route.transport} is not installed. Install its package."
            raise LinkError(text, final=True)
        try:
            return self._transports[route.transport].open(route, argv, timeout)
        except OSError as error:
            if error.errno not in _EXHAUSTED:
                raise
            raise LinkError(f"the controller cannot connect: {error}. Check its ulimit.") from None
