"""Protocol buffer fields. Writing a few needs no compiled schema, and so no dependency."""

import struct


def varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def integer(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value)


def double(field: int, value: float) -> bytes:
    return varint(field << 3 | 1) + struct.pack("<d", value)


def message(field: int, *parts: bytes) -> bytes:
    """A nested message, or packed numbers."""
    body = b"".join(parts)
    return varint(field << 3 | 2) + varint(len(body)) + body


def string(field: int, text: str) -> bytes:
    return message(field, text.encode(errors="replace"))
