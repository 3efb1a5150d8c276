"""A `.stacks` file's header, with all its names and paths as valid text."""

import json
import re
from typing import Any

from fleetprof.formats.stack_notes import Header

# A surrogate, as JSON escapes it or as its bytes.
_SIGNS = (b"\\ud", b"\\uD", b"\xed")
_NO_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def header_of(line: bytes) -> Header:
    """A host writes the bytes of a file name that are no UTF-8 as lone surrogates."""
    header: Header = json.loads(line)
    return _valid(header) if any(sign in line for sign in _SIGNS) else header


def _valid(value: Any) -> Any:
    if isinstance(value, str) and not value.isascii():
        # As a host decodes perf's output, so that both engines give a binary one name.
        raw = _NO_BYTE.sub("\ufffd", value).encode(errors="surrogateescape")
        return raw.decode(errors="replace")
    if isinstance(value, dict):
        return {_valid(key): _valid(one) for key, one in value.items()}
    return list(map(_valid, value)) if isinstance(value, list) else value
