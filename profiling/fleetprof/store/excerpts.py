"""The start or the end of a run's raw file, with secrets masked."""

from pathlib import Path
from typing import NamedTuple

from fleetprof.store.masks import Mask

# The files in which an app's output is kept, in the order in which they are written.
STREAMS = {
    "setup": "setup.log",
    "stdout": "stdout",
    "stderr": "stderr",
    "ready": "ready.log",
    "teardown": "teardown.log",
}


class Excerpt(NamedTuple):
    name: str
    text: str
    size: int  # of the whole file
    cut: bool


def excerpt(
    path: Path, limit: int, mask: Mask, last_lines: int = 0, end: int | None = None
) -> Excerpt | None:
    """Its first `limit` bytes, or its `last_lines` within as many. None if it holds nothing.

    What lies past the offset `end` is ignored. A link is not followed: reports get passed around.
    """
    try:
        if path.is_symlink() or not path.is_file() or not (size := path.stat().st_size):
            return None
        with path.open("rb") as file:
            # With margins, since a secret that is cut in two would not be known.
            end = size if end is None else min(end, size)
            start = max(0, end - limit) if last_lines else 0
            before = start - file.seek(max(0, start - mask.reach))
            until = before + min(limit, end)
            data = mask.part(file.read(until + mask.reach), before, until)
    except OSError:
        return None
    text, cut = data.decode(errors="backslashreplace"), end > limit
    if last_lines:
        text = mask.uncoloured(text) if "\x1b" in text else text
        # A progress bar draws over itself, so only its last state counts.
        lines = [one.rstrip().rpartition("\r")[2] for one in text.removesuffix("\n").split("\n")]
        if cut and len(lines) > 1:
            del lines[0]  # it begins in the middle
        text, cut = "\n".join(lines[-last_lines:]), cut or len(lines) > last_lines
    return Excerpt(path.name, text, size, cut)
