"""What a list says of a stored run, without reading its raw files."""

import contextlib
import json
from pathlib import Path
from typing import Any

from fleetprof.errors import FleetprofError
from fleetprof.store.manifest import read_header, read_manifest


def listed(folder: Path) -> dict[str, Any]:
    row: dict[str, Any] = {"id": folder.name, "status": "unreadable", "tag": None, "created": None}
    row |= {"hosts": [], "apps": [], "commit": None}
    with contextlib.suppress(FleetprofError, OSError, ValueError, KeyError):
        header = read_header(folder)
        row |= {"tag": header["tag"], "created": header["created"], "status": "running"}
        row |= {"id": header["id"], "commit": header.get("commit")}
        if manifest := read_manifest(folder):
            row |= {"hosts": list(manifest["hosts"]), "apps": list(manifest["apps"])}
        summary = json.loads((folder / "summary.json").read_bytes())
        row |= {"status": summary["status"], "hosts": list(summary["hosts"])}
    return row
