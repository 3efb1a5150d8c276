"""Shipping an app's files to a host, and bringing its results home."""

import os
import time
from itertools import islice
from pathlib import Path

from fleetprof.plan.request import Request
from fleetprof.protocol import transfer
from fleetprof.protocol.layout import HOST_UNIT
from fleetprof.run.lane import Lane
from fleetprof.run.links.session import Message, Refused

CHECKSUMS = f"{HOST_UNIT}/checksums.txt"
_WORTH_KEEPING = 1 << 20
_LARGE = 6 << 20
_MOST_INLINE = 2000
_MOST_FSYNCS = 500


def ship(lane: Lane, request: Request) -> None:
    for name, app in request.cluster.apps.items():
        for found in request.shipped[name] if lane.name in app.hosts else ():
            try:
                for message, payload in transfer.pieces(*found):
                    lane.session.send(message, payload)
                    lane.session.receive(0)  # its heartbeats
            except OSError as error:
                raise Refused(f"{found[0]} cannot be shipped: {error.strerror}.") from None


def collect(lane: Lane, folder: Path, limit: int) -> None:
    """Fetch, verify, and only then remove the run from the host."""
    root = folder / "hosts" / lane.name
    if lane.journal and lane.journal.error:
        raise _no_room(lane.journal.error)
    lane.persist(lambda: _Download(lane, root, limit).run(), lane.reopen)


def checksums(root: Path) -> dict[str, str]:
    """For the manifest: that of a host's list, and as many from the list as are readable there."""
    if not (root / CHECKSUMS).exists():
        return {}
    with (root / CHECKSUMS).open(errors="surrogateescape") as file:
        lines = [line.rstrip("\n").partition("  ") for line in islice(file, _MOST_INLINE)]
    listed = {name: digest for digest, _, name in lines if not digest.startswith("\\")}
    return listed | {CHECKSUMS: transfer.checksum(str(root / CHECKSUMS))}


class _Download:
    def __init__(self, lane: Lane, root: Path, limit: int) -> None:
        self._lane, self._root = lane, root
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
                answer = self._lane.session.ask("fetch", self._take, have=self._have)
            self._make_durable()
        except OSError as error:
            raise _no_room(error) from None
        except ValueError as error:
            raise Refused(f"its files were refused: {error}.") from None
        finally:
            self._receiver.abandon()
        if answer["unreadable"]:
            raise Refused(f"this user may not read {answer['unreadable'][0]} on the host.")
        self._lane.tell("transfer", done=self._done, total=self._done)
        self._lane.tell("collected", files=self._count, bytes=self._done)

    def _take(self, message: Message, payload: bytes) -> None:
        if "total" in message:
            self._total = int(message["total"])
            if self._total > _LARGE:
                # Once it has freed a block this large, glibc keeps smaller ones for reuse, and
                # stops asking the kernel for fresh pages for every piece.
                bytes(_LARGE)
        elif "kept" in message:
            self._note(message["kept"], self._have[message["kept"]])
        elif "file" in message or "folder" in message:
            if message.get("file") in (CHECKSUMS, f"{HOST_UNIT}/journal.jsonl"):
                raise ValueError(f"{message['file']} is not the host's to send")
            if self._receiver.take(message, payload):
                self._note(message["file"], message["sha256"])
            self._done += len(payload)
        if time.monotonic() - self._told > 0.1:
            self._told = time.monotonic()
            self._lane.tell("transfer", done=self._done, total=self._total)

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
