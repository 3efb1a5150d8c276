"""`manifest.json`: what was asked, of which hosts, and the checksums of what came back."""

import json
from pathlib import Path
from typing import Any

from fleetprof.errors import UsageError

FORMAT = 1
MANIFEST = "manifest.json"
Manifest = dict[str, Any]


def write_json(path: Path, document: object) -> None:
    """The file appears whole or not at all."""
    part = path.with_name(f".{path.name}.part")
    try:
        part.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n")
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST, manifest)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        manifest: Manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise UsageError(
                f"{folder} is a run in format {manifest['format']}, and this fleetprof reads up to "
                f"format {FORMAT}. Upgrade fleetprof."
            )
        float(manifest["created"]), manifest["id"]
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise UsageError(f"{path} is damaged. Restore it from a copy.") from None
    return manifest
