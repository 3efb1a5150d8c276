"""The controller's own machine as a host."""

from collections.abc import Mapping, Sequence
from typing import Any

from fleetprof.transports import Found, ProcessStream, Route, Stream, Transport
from fleetprof.transports.open_files import as_started


class Local(Transport):
    name = hosts_word = "local"
    ansible_connections = ("local",)
    is_local = True

    @classmethod
    def find_hosts(cls, options: Mapping[str, Any]) -> Found:
        return Found("local")

    def open(self, route: Route, argv: Sequence[str], timeout: float) -> Stream:
        return ProcessStream(as_started(argv))


TRANSPORTS = (Local,)
