"""An app's output, from the collected files or from a host on which it still lies."""

import atexit
import functools
from collections.abc import Iterator
from pathlib import Path

from fleetprof.errors import CheckError
from fleetprof.model.run import Execution, StoredRun
from fleetprof.run.links.link import addresses_in
from fleetprof.run.links.session import Heard, Refused, Session
from fleetprof.store.manifest import read_manifest
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

_PIECE = 1 << 18


def pieces(run: StoredRun, execution: Execution, stream: str) -> Iterator[bytes]:
    host, path = execution.host, execution.folder / stream
    if run.hosts[host].complete:
        if path.is_file():
            with path.open("rb") as file:
                yield from iter(lambda: file.read(_PIECE), b"")
        return
    name, offset, got = str(path.relative_to(run.folder / "hosts" / host)), 0, list[bytes]()

    def take(heard: Heard, payload: bytes) -> None:
        got.append(payload)

    try:
        while True:
            _session(run.folder, host).do({"op": "read", "name": name, "offset": offset}, take)
            if not (data := b"".join(got)):
                return
            offset += len(data)
            got.clear()
            yield data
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
