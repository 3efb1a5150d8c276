"""Columns of numbers as compact text. `unpack` in templates/report/js/state.js reads them."""

import base64
import sys
import zlib
from array import array
from typing import Any

from numpy.typing import NDArray


def pack(column: "array[int] | array[float] | NDArray[Any]") -> str:
    raw, width = column.tobytes(), column.itemsize
    # All first bytes, then all second bytes, and so on: neighbours agree in their high bytes.
    planes = [raw[byte::width] for byte in range(width)]
    if sys.byteorder == "big":
        planes.reverse()
    return base64.b64encode(zlib.compress(b"".join(planes), 1)).decode()
