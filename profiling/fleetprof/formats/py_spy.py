"""The folded stacks that py-spy writes."""

import re
import tempfile
from pathlib import Path

from fleetprof.formats.folded import read_folded
from fleetprof.model.profiles import Frame, StackTable
from fleetprof.model.readings import Reading

# Its root frames are command lines, which may hold anything, even line breaks.
_PROCESSES = re.compile(rb'^(process \d+:"[^\0]{0,131072}?"(;|(?= \d+$)))+', re.MULTILINE)
_PLACE = re.compile(r".*? \((.+?)(?::(\d{1,9}))?\)")
_LARGEST = 256 << 20


def read_py_spy(folder: Path, seconds: float, table: StackTable) -> Reading:
    raw = folder / "py-spy.folded"
    paths = [raw, *folder.glob("py-spy.*.folded")]
    with tempfile.TemporaryDirectory() as scratch:
        if raw.exists() and sum(path.stat().st_size for path in paths) <= _LARGEST:
            text, raw = b"".join(map(Path.read_bytes, paths)), Path(scratch, raw.name)
            # A pid in the root frame would keep equal stacks of different hosts apart.
            raw.write_bytes(_PROCESSES.sub(lambda match: b"python" + match[2], text))
        return read_folded(raw, seconds, table, event="py-spy", frame_of=_frame)


def _frame(text: str) -> Frame:
    """`work (app.py:12)` keeps its whole name: many files have a `run` or a `<module>`."""
    place = _PLACE.fullmatch(text)
    if place is None:
        return Frame(text)
    return Frame(text, file=place[1], line=int(place[2] or 0) or None)
