"""Messages: a line of JSON, followed by as many raw bytes as its "bytes" field says.

Text crosses as the bytes that the system gave or is to get, whatever the locale at either end.
"""

import json
import os
from collections.abc import Mapping

from fleetprof.protocol.onhost import Json

LONGEST_LINE = 8 << 20
LONGEST_PAYLOAD = 1 << 20
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def encode(message: Mapping[str, object], payload: bytes = b"") -> bytes:
    if payload:
        message = dict(message, bytes=len(payload))
    return os.fsencode(_encode(dict(message))) + b"\n" + payload


def decode(line: bytes) -> dict[str, Json]:
    try:
        message = json.loads(os.fsdecode(line))
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise ValueError("not a message")
    return message


class Decoder:
    """Takes bytes as they come. What breaks the format or its limits raises ValueError."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._searched = 0
        self._header: dict[str, Json] | None = None

    def feed(self, data: bytes) -> None:
        self._buffer += data

    @property
    def unread(self) -> bytes:
        """What has come after the last message that was taken."""
        return bytes(self._buffer)

    def take(self) -> tuple[dict[str, Json], bytes] | None:
        buffer = self._buffer
        if self._header is None:
            end = buffer.find(b"\n", self._searched)
            if (len(buffer) if end < 0 else end) > LONGEST_LINE:
                raise ValueError("a message is too long")
            if end < 0:
                self._searched = len(buffer)
                return None
            self._header, self._searched = decode(bytes(buffer[:end])), 0
            del buffer[: end + 1]
        size = self._header.get("bytes", 0)
        if type(size) is not int or not 0 <= size <= LONGEST_PAYLOAD:
            raise ValueError("a message has a bad size")
        if len(buffer) < size:
            return None
        message, self._header = self._header, None
        with memoryview(buffer) as view:
            payload = bytes(view[:size])
        del buffer[:size]
        return message, payload
