"""The numbers that a user's patterns read from an app's output."""

import re
from pathlib import Path

from fleetprof.formats.lines import number
from fleetprof.protocol import TIMESTAMP
from fleetprof.store.manifest import PlannedApp

_PIECE = 8 << 20
_THOUSANDS = re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d+)?")


def read_metrics(folder: Path, app: PlannedApp) -> dict[str, float | None]:
    """The last match in standard output, or else in standard error."""
    found: dict[str, float | None] = dict.fromkeys(app["metrics"])
    for stream in ("stdout", "stderr"):
        path = folder / stream
        end = path.stat().st_size if path.is_file() else 0
        while end > 0 and None in found.values():
            start = max(0, end - _PIECE)
            with path.open("rb") as file:
                file.seek(start)
                data = file.read(end - start)
            partial = data.find(b"\n") + 1 if start else 0
            end = start + (partial if partial < len(data) else 0)
            data = re.sub(TIMESTAMP, b"", data[partial:]) if app["timestamps"] else data[partial:]
            text = data.decode(errors="replace").replace("\r\n", "\n")
            for name in [name for name, value in found.items() if value is None]:
                for match in re.finditer(app["metrics"][name]["pattern"], text, re.MULTILINE):
                    written = (match[1] or "").strip()
                    value = number(written, decimal_comma=not _THOUSANDS.fullmatch(written))
                    found[name] = found[name] if value is None else value
    return found
