"""An app's output, from the collected files or from a host on which it still lies."""

from collections.abc import Callable, Iterator
from pathlib import Path

from fleetprof.agent import files
from fleetprof.errors import CheckError
from fleetprof.model.run import Execution, StoredRun
from fleetprof.run.links.session import Refused, Session
from fleetprof.run.record import doors_of
from fleetprof.store.manifest import Manifest
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

_PIECE = 1 << 18


class Outputs:
    def __init__(self, run: StoredRun, manifest: Manifest) -> None:
        self._run, self._manifest = run, manifest
        self._doors = doors_of(manifest, None)
        self._connector: Connector | None = None
        self._sessions: dict[str, Session] = {}

    def close(self) -> None:
        if self._connector:
            self._connector.close()

    def pieces(self, unit: Execution, stream: str) -> Iterator[bytes]:
        path, offset = unit.folder / stream, 0
        read = (
            _local(path) if self._run.hosts[unit.host].complete else self._remote(unit.host, path)
        )
        try:
            while data := read(offset):
                offset += len(data)
                yield data
        except (LinkError, Refused) as error:
            raise CheckError(f"{unit.host}: {error}") from None

    def _remote(self, host: str, path: Path) -> Callable[[int], bytes]:
        name = str(path.relative_to(self._run.folder / "hosts" / host))

        def read(offset: int) -> bytes:
            if host not in self._sessions:
                self._connector = self._connector or Connector(
                    [d.route for d in self._doors.values()]
                )
                door = self._doors[host]
                self._sessions[host] = Session.open(self._connector, door.route, door.python)
                self._sessions[host].ask("open", path=self._manifest["hosts"][host]["folder"])
            return str(self._sessions[host].ask("read", name=name, offset=offset)["text"]).encode(
                "latin-1"
            )

        return read


def _local(path: Path) -> Callable[[int], bytes]:
    return lambda offset: files.read_from(str(path), offset, _PIECE)
