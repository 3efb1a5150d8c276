"""Shipping an app's files to a host, and reading its output from there."""

import atexit
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

from fleetprof.errors import CheckError
from fleetprof.model.run import Execution, StoredRun
from fleetprof.plan.request import Request
from fleetprof.protocol import transfer
from fleetprof.run.links.link import addresses_in
from fleetprof.run.links.session import Refused, Session
from fleetprof.store.manifest import read_manifest
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

_PIECE = 1 << 18


def ship(session: Session, host: str, request: Request, checksums: Mapping[str, str]) -> None:
    """`checksums` has those that the run has recorded, by path."""
    for folder in sorted(request.cluster.folders_on(host)):
        for found in request.shipped[folder]:
            try:
                for piece, payload in transfer.pieces(*found):
                    digest = piece["sha256"] if piece["e"] == "file" else None
                    if digest and digest != checksums.get(found[0], digest):
                        raise Refused(f"{found[0]} changed as the run began. Start it again.")
                    session.send({"op": "upload", "piece": piece}, payload)
                    session.receive(0)  # its heartbeats
            except OSError as error:
                raise Refused(f"{found[0]} cannot be shipped: {error.strerror}.") from None


def output_of(run: StoredRun, execution: Execution, stream: str) -> Iterator[bytes]:
    """From the collected files, or from a host on which it still lies."""
    host, path = execution.host, execution.folder / stream
    if run.hosts[host].complete:
        if path.is_file():
            with path.open("rb") as file:
                yield from iter(lambda: file.read(_PIECE), b"")
        return
    name, offset = str(path.relative_to(run.folder / "hosts" / host)), 0
    try:
        session = _session(run.folder, host)
        while session.ask({"op": "read", "name": name, "offset": offset}, int):
            offset += len(session.payload)
            yield session.payload
    except (LinkError, Refused) as error:
        raise CheckError(f"{host}: {error}") from None


@functools.cache
def _session(folder: Path, host: str) -> Session:
    manifest = read_manifest(folder)
    assert manifest  # an imported run is complete
    address = addresses_in(manifest, None)[host]
    atexit.register((connector := Connector([address.route])).close)
    session = Session.open(connector, address.route, address.python)
    session.do({"op": "open", "path": manifest["hosts"][host]["folder"]})
    return session
