"""Shipping an app's files to a host, and reading or fetching its results from there."""

import atexit
import functools
import os
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fleetprof.errors import CheckError
from fleetprof.model.run import Execution, StoredRun
from fleetprof.plan.request import Request
from fleetprof.protocol import HOST_UNIT, transfer
from fleetprof.run.links.link import HostLink, addresses_in
from fleetprof.run.links.session import Heard, Refused, Session
from fleetprof.store.manifest import read_manifest
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

CHECKSUMS = f"{HOST_UNIT}/checksums.txt"
_WORTH_KEEPING = 1 << 20
_LARGE = 6 << 20
_MOST_INLINE = 2000
_MOST_FSYNCS = 500
_PIECE = 1 << 18


def ship(session: Session, host: str, request: Request) -> None:
    for name, app in request.cluster.apps.items():
        for found in request.shipped[name] if host in app.hosts else ():
            try:
                for piece, payload in transfer.pieces(*found):
                    session.send({"op": "upload", "piece": piece}, payload)
                    session.receive(0)  # its heartbeats
            except OSError as error:
                raise Refused(f"{found[0]} cannot be shipped: {error.strerror}.") from None


def collect(link: HostLink, folder: Path, limit: int) -> None:
    if link.journal and link.journal.error:
        raise _no_room(link.journal.error)
    link.persist(lambda: _Download(link, folder / "hosts" / link.name, limit).run(), link.reopen)


def checksums(root: Path) -> dict[str, str]:
    """For the manifest: that of a host's list, and as many from the list as are readable there."""
    if not (root / CHECKSUMS).exists():
        return {}
    with (root / CHECKSUMS).open(errors="surrogateescape") as file:
        lines = [line.rstrip("\n").partition("  ") for line in islice(file, _MOST_INLINE)]
    listed = {name: digest for digest, _, name in lines if not digest.startswith("\\")}
    return listed | {CHECKSUMS: transfer.checksum(str(root / CHECKSUMS))}


class _Download:
    def __init__(self, link: HostLink, root: Path, limit: int) -> None:
        self._link, self._root = link, root
        # The limit is met on the host at the next look, so some excess is to be expected.
        self._receiver = transfer.Receiver(str(root), 2 * limit + (64 << 20))
        self._have: dict[str, str] = {}
        self._names: list[str] = []
        self._count = self._done = self._total = 0
        self._told = 0.0

    def run(self) -> None:
        try:
            (self._root / HOST_UNIT).mkdir(parents=True, exist_ok=True)
            self._have = {
                name: transfer.checksum(path)
                for path, name, status in transfer.walk(str(self._root), "")
                if status.st_size >= _WORTH_KEEPING and not name.endswith("journal.jsonl")
            }
            with (self._root / CHECKSUMS).open("w", errors="surrogateescape") as self._list:
                unreadable = self._link.session.ask(
                    {"op": "fetch", "have": self._have}, list[str], self._take
                )
            self._make_durable()
        except OSError as error:
            raise _no_room(error) from None
        except ValueError as error:
            raise Refused(f"its files were refused: {error}.") from None
        finally:
            self._receiver.abandon()
        if unreadable:
            raise Refused(f"this user may not read {unreadable[0]} on the host.")
        self._tell(self._done)
        self._link.post(
            {"e": "collected", "host": self._link.name, "files": self._count, "size": self._done}
        )

    def _take(self, heard: Heard, payload: bytes) -> None:
        if heard["e"] == "total":
            self._total = heard["size"]
            if self._total > _LARGE:
                # Once it has freed a block this large, glibc keeps smaller ones for reuse, and
                # stops asking the kernel for fresh pages for every piece.
                bytes(_LARGE)
        elif heard["e"] == "kept":
            if heard["file"] not in self._have:
                raise ValueError(f"{heard['file']} is not here yet")
            self._note(heard["file"], self._have[heard["file"]])
        elif heard["e"] == "folder":
            self._receiver.take(heard, payload)
        elif heard["e"] == "file":
            if heard["file"] in (CHECKSUMS, f"{HOST_UNIT}/journal.jsonl"):
                raise ValueError(f"{heard['file']} is not the host's to send")
            if self._receiver.take(heard, payload) and heard["sha256"]:
                self._note(heard["file"], heard["sha256"])
            self._done += len(payload)
        if time.monotonic() - self._told > 0.1:
            self._tell(self._total)

    def _tell(self, total: int) -> None:
        self._told = time.monotonic()
        self._link.post(
            {"e": "transfer", "host": self._link.name, "done": self._done, "total": total}
        )

    def _note(self, name: str, digest: str) -> None:
        self._count += 1
        if self._count <= _MOST_FSYNCS:
            self._names.append(name)
        escaped = name.replace("\\", "\\\\").replace("\n", "\\n")  # as sha256sum does
        self._list.write(("" if escaped == name else "\\") + f"{digest}  {escaped}\n")

    def _make_durable(self) -> None:
        """The host's copy goes next, so ours must survive a crash."""
        if self._count > _MOST_FSYNCS:
            os.sync()
            return
        for name in (*self._names, f"{HOST_UNIT}/journal.jsonl"):
            if (self._root / name).exists():
                with (self._root / name).open("rb") as file:
                    os.fsync(file.fileno())


def _no_room(error: OSError) -> Refused:
    return Refused(
        f"its results cannot be stored: {error.strerror}. `collect` can fetch them later."
    )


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
