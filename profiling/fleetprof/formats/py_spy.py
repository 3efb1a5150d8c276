"""The folded stacks that py-spy writes."""

import re
import tempfile
from pathlib import Path

from fleetprof.formats.stacks import read_folded
from fleetprof.model.readings import Reading
from fleetprof.model.stacks import StackTable

# Its root frames are command lines, which may hold anything, even line breaks.
_PROCESSES = re.compile(rb'^(process \d+:"[^\0]{0,131072}?"(;|(?= \d+$)))+', re.MULTILINE)
_LARGEST = 256 << 20


def read_py_spy(folder: Path, seconds: float, table: StackTable) -> Reading:
    raw = folder / "py-spy.folded"
    paths = [raw, *folder.glob("py-spy.*.folded")]
    if not raw.exists() or sum(path.stat().st_size for path in paths) > _LARGEST:
        return read_folded(raw, seconds, table)
    # A pid in the root frame would keep equal stacks of different hosts apart.
    text = _PROCESSES.sub(lambda match: b"python" + match[2], b"".join(map(Path.read_bytes, paths)))
    with tempfile.TemporaryDirectory() as scratch:
        (plain := Path(scratch, raw.name)).write_bytes(text)
        reading = read_folded(plain, seconds, table)
    if stacks := reading.stacks:
        stacks.event, stacks.samples = "py-spy", [round(weight) for weight in stacks.weight]
    return reading
