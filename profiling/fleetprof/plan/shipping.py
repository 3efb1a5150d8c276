"""The files that the apps' `files` stand for."""

import os
from collections.abc import Iterator
from pathlib import Path

from fleetprof.errors import UsageError
from fleetprof.project import runs_folder
from fleetprof.protocol import transfer
from fleetprof.spec.model import Cluster

Shipped = tuple[str, str, os.stat_result]  # its path here, its name there, and its status


def shipped_by(cluster: Cluster) -> dict[str, list[Shipped]]:
    """By the folder that they go to."""
    forms = {
        form.folder: (app, form) for app in cluster.apps for form in cluster.forms[app].values()
    }
    found: dict[str, list[Shipped]] = {folder: [] for folder in forms}
    usual = f"{os.path.abspath(runs_folder(None))}/"
    for folder, (name, form) in forms.items():
        try:
            for top in form.files:
                below = list(transfer.walk(str(top), f"{folder}/{top.name}", follow=True))
                # `.` or `*` takes in runs by accident, and their raw files may hold secrets.
                runs = () if str(top).startswith(usual) else (usual, *_runs_below(top, below))
                found[folder] += (one for one in below if not one[0].startswith(runs))
            for path, _, _ in found[folder]:
                os.close(os.open(path, os.O_RDONLY))
        except OSError as error:
            raise UsageError(
                f"{cluster.where(('apps', name, 'files'))}: {str(error.filename)[:200]} cannot be "
                f"read: {error.strerror}. Mend it, or leave it out."
            ) from None
    return found


def _runs_below(top: Path, files: list[Shipped]) -> Iterator[str]:
    """Those in any `--out`, each with a slash at its end."""
    for path, _, _ in files:
        folder, name = os.path.split(path)
        is_run = name == "controller.jsonl" and os.path.exists(f"{folder}/manifest.json")
        if is_run and folder != str(top):
            yield f"{folder}/"
