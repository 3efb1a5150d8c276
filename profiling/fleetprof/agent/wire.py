"""Messages: a line of JSON, followed by as many raw bytes as its "bytes" field says.

Text crosses as the bytes that the system gave or is to get, whatever the locale at either end.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

LONGEST_LINE = 8 << 20
LONGEST_PAYLOAD = 1 << 20


class _Rules:
    """What json's C scanner asks of its caller."""

    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


# The json package would import `re`, which doubles the agent's start-up time.
try:
    _core: Any = __import__("_json")
    _scan = _core.make_scanner(_Rules)
    _pieces = _core.make_encoder(None, str, _core.encode_basestring, None, ":", ",", 0, 0, 1)
except (ImportError, AttributeError, TypeError):
    import json

    _scan = json.JSONDecoder().raw_decode
    _pieces = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).iterencode


def encode(message: Message, payload: bytes = b"") -> bytes:
    if payload:
        message = dict(message, bytes=len(payload))
    return os.fsencode("".join(_pieces(message, 0))) + b"\n" + payload


def decode(line: bytes) -> Message:
    text = os.fsdecode(line).strip()
    try:
        message, end = _scan(text, 0)
    except (ValueError, StopIteration, RecursionError, SystemError):  # the last for want of json
        message, end = None, 0
    if not isinstance(message, dict) or end != len(text):
        raise ValueError("not a message")
    return message


class Decoder:
    """Takes bytes as they come. What breaks the format or its limits raises ValueError."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._searched = 0
        self._header: Message | None = None

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> tuple[Message, bytes] | None:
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
