"""A process that records for the supervisor. Its link is descriptor 0; with that, it ends."""

import gc
import os
import resource
import signal
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.protocol import onhost, wire


def settle_in(name_suffix: str) -> None:
    gc.disable()  # a search for garbage would copy the supervisor's pages
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    procfs.set_own_name(name_suffix)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it holds copies of apps' stacks
    with suppress(OSError):
        os.nice(-10)  # behind busy apps it would come too late; what it costs them is budgeted


def reply(message: onhost.SamplerReply) -> None:
    with suppress(ConnectionError):
        files.write_all(0, wire.encode(message))


class Orders:
    def __init__(self) -> None:
        self._decoder, self.is_linked = wire.Decoder(), True

    def take(self) -> list[object]:
        """Those that have come whole."""
        try:
            data = os.read(0, 1 << 20)
        except ConnectionError:
            data = b""
        self.is_linked = bool(data)
        self._decoder.feed(data)
        return [order for order, _ in iter(self._decoder.take, None)]
