"""Talking to a bed's hosts through a Connector, as the controller."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetprof.spec.host import Route
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError, Stream

both_transports = pytest.mark.parametrize("transport", ["fabric", "openssh"])
# Prints the address that the connection came from.
CAME_FROM = ["sh", "-c", "echo ${SSH_CLIENT%% *}"]


def ssh_route(address, transport="fabric", **options) -> Route:
    return Route(address, transport, options)


def changed(route: Route, **options) -> Route:
    return Route(route.address, route.transport, route.options | options)


def drain(stream: Stream) -> bytes:
    return b"".join(iter(lambda: stream.read(30), b""))


@contextlib.contextmanager
def opened(bed, route: Route, argv, timeout=20):
    with bed.inside(), contextlib.closing(Connector([route])) as connector:
        yield connector.open(route, argv, timeout=timeout)


def output(bed, route: Route, argv=("echo", "in"), timeout=20) -> str:
    with opened(bed, route, argv, timeout) as stream:
        return drain(stream).decode(errors="surrogateescape").removesuffix("\n")


def refusal(bed, route: Route, timeout=20) -> LinkError:
    with pytest.raises(LinkError) as caught:
        output(bed, route, timeout=timeout)
    assert "\n" not in str(caught.value)
    return caught.value


def outputs(bed, routes: list[Route], argv, timeout=60) -> list[str]:
    """From all at once, with every connection held open until the last is made."""
    with (
        bed.inside(),
        contextlib.closing(Connector(routes)) as connector,
        ThreadPoolExecutor(len(routes)) as threads,
    ):
        streams = list(threads.map(lambda r: connector.open(r, argv, timeout=timeout), routes))
        return [drain(stream).decode().strip() for stream in streams]


def configure(bed, *lines: str) -> None:
    """Put lines at the top of the controller's ~/.ssh/config, where they win."""
    config = bed.ssh_dir / "config"
    config.write_text("\n".join([*lines, "Host *", config.read_text()]))
