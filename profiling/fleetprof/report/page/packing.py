"""Columns of numbers as compact text. `unpack` in templates/report/js/state.js reads them."""

import base64
import sys
import zlib
from array import array
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray


def as_columns(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Records with the same keys. What is the same in all is written once. See `fromColumns`."""
    columns = {key: [one[key] for one in records] for key in (records[0] if records else ())}
    same = {key: own[0] for key, own in columns.items() if own.count(own[0]) == len(own)}
    varying = {key: own for key, own in columns.items() if key not in same}
    return {"count": len(records), "same": same, "varying": varying}


def pack(column: "array[int] | array[float] | NDArray[Any]") -> str:
    raw, width = column.tobytes(), column.itemsize
    # All first bytes, then all second bytes, and so on: neighbours agree in their high bytes.
    planes = [raw[byte::width] for byte in range(width)]
    if sys.byteorder == "big":
        planes.reverse()
    return base64.b64encode(zlib.compress(b"".join(planes), 1)).decode()
