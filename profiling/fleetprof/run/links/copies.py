"""A host's copy of the run's record, from which `collect --hosts` can make a lost one again.

It is a line with the manifest, and then the lines of the controller's log. A host learns nothing
of the others but their names.
"""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from fleetprof.protocol import wire
from fleetprof.protocol.check import Malformed, checked
from fleetprof.run.links.session import Refused, Session
from fleetprof.store.manifest import Manifest
from fleetprof.store.masks import MASKS

_MOST_BYTES = 256 << 20


class _Head(TypedDict):
    manifest: Manifest  # with this host alone
    hosts: list[str]
    masks: str
    starter: str


class Copy(NamedTuple):
    manifest: Manifest
    hosts: list[str]
    masks: str
    entries: list[dict[str, Any]]
    is_own: bool  # this user started the run, on this machine


def _this_user() -> str:
    return f"{os.getuid()}@{socket.gethostname()}"


class Copier:
    """One thread may add while another sends."""

    def __init__(self, run: Path, manifest: Manifest, host: str) -> None:
        head: _Head = {
            "manifest": {**manifest, "hosts": {host: {**manifest["hosts"][host], "route": {}}}},
            "hosts": list(manifest["hosts"]),
            "masks": (run / MASKS).read_text() if (run / MASKS).exists() else "",
            "starter": _this_user(),
        }
        self.lines = [json.dumps(head).encode() + b"\n"]
        self.rewind()

    def rewind(self) -> None:
        """For a new connection: what the old one took may never have arrived."""
        self._sent = self._offset = 0

    def is_behind(self) -> bool:
        return self._sent < len(self.lines)

    def messages(self) -> Iterator[bytes]:
        lines = self.lines[self._sent :]
        self._sent += len(lines)
        data = b"".join(lines)
        for start in range(0, len(data), wire.LONGEST_PAYLOAD):
            piece = data[start : start + wire.LONGEST_PAYLOAD]
            yield wire.encode({"op": "copy", "offset": self._offset}, piece)
            self._offset += len(piece)


def read_copy(session: Session) -> Copy:
    """Of the run that is open. A damaged line of the log is left out."""
    data = bytearray()
    while len(data) < _MOST_BYTES and session.ask({"op": "read_copy", "offset": len(data)}, int):
        if not session.payload:
            break
        data += session.payload
    first, *lines = bytes(data).split(b"\n")
    try:
        head = checked(_Head, wire.decode(first))
    except (ValueError, Malformed):
        raise Refused("the host has no copy of its manifest") from None
    entries = []
    for line in lines:
        with contextlib.suppress(ValueError):
            entries.append(wire.decode(line))
    is_own = head["starter"] == _this_user()
    return Copy(head["manifest"], head["hosts"], head["masks"], entries, is_own)
