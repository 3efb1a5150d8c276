"""Version 1 of the `.stacks` file, which runs of format 1 hold. It must stay readable for ever."""

from typing import Any

from fleetprof.model.arrays import IntArray, np

MAGIC = b"fleetprof-stacks 1\n"
# After the stacks: each column's name, its type, and the header's field that gives its length.
COLUMNS = (
    ("bucket_time", "d", "buckets"),
    ("bucket_rows", "I", "buckets"),
    ("stack", "I", "rows"),
    ("samples", "I", "rows"),
    ("weight", "d", "rows"),
)


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """The header as version 2 spells it. Only one event was kept, and no source line."""
    functions, binaries, kernel = zip(*header["frames"], strict=True)
    unknown = [None] * len(functions)
    frames = {"function": functions, "binary": binaries, "kernel": kernel}
    return header | {
        "frames": frames | {"file": unknown, "line": unknown},
        "events": [{"name": header["event"], "has_periods": header["has_periods"]}],
        "dropped_events": header["other_events"],
    }


def paths(body: memoryview) -> tuple[IntArray, IntArray]:
    """All stacks' frames in one row, each stack's root first; and the length of each.

    The file has UTF-8 text: character n is frame n - 1, leaf first, and NUL ends a stack.
    """
    text = str(body, "utf-8", "surrogatepass")
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    ends = np.flatnonzero(codes == 0)
    lengths = np.diff(ends, prepend=-1) - 1
    if not lengths.all():
        raise ValueError("a stack without frames")
    backwards = np.repeat(2 * ends - lengths - 1, lengths) - np.flatnonzero(codes)
    return codes[backwards] - 1, lengths
