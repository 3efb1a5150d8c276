"""What a list says of a stored run, without reading its raw files."""

import contextlib
import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fleetprof.errors import FleetprofError
from fleetprof.model.window_names import axes_of
from fleetprof.store.manifest import Manifest, read_header, read_manifest


def listed(folder: Path) -> dict[str, Any]:
    row: dict[str, Any] = {"id": folder.name, "status": "unreadable", "tag": None, "created": None}
    row |= {"hosts": [], "apps": [], "commit": None, "sweep": {}}
    with contextlib.suppress(FleetprofError, OSError, ValueError, KeyError, TypeError):
        header = read_header(folder)
        row |= {"tag": header["tag"], "created": header["created"], "status": "running"}
        row |= {"id": header["id"], "commit": header.get("commit")}
        if manifest := read_manifest(folder):
            row |= {"hosts": list(manifest["hosts"]), "apps": list(manifest["apps"])}
            row["sweep"] = _sweep(manifest)
        summary = json.loads((folder / "summary.json").read_bytes())
        row |= {"status": summary["status"], "hosts": list(summary["hosts"])}
    return row


def _sweep(manifest: Manifest) -> dict[str, list[str]]:
    """Each variable's values, as planned. Format 1 has them only in ids: "repeat-2,threads=4"."""
    values: dict[str, dict[str, None]] = {}
    for one in (one for one in manifest["rounds"] if one["profiled"]):  # `--overhead` is no sweep
        in_id = (one["id"] or "").partition(",")[2]
        for name, value in axes_of(one.get("variant", unquote(in_id))).items():
            values.setdefault(name, {})[value] = None
    return {name: list(own) for name, own in values.items()}
