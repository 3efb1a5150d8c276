"""`figures.json`: a run's deciding quantities, kept so that `history` need not read raw files."""

import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from fleetprof.analysis.history import Figure
from fleetprof.store.log import log_path
from fleetprof.store.manifest import read_manifest, write_json

if TYPE_CHECKING:
    from fleetprof.model.run import StoredRun

_NAME = "figures.json"
_RULES = 3  # raised whenever the same raw files come to give other figures, or other names


class Figures(TypedDict):
    rules: int
    status: str
    log_bytes: int  # the controller's log grows with all that changes a run
    figures: list[Figure]


def write_figures(run: "StoredRun") -> None:
    write_json(run.folder / _NAME, _figures_of(run))


def read_figures(folder: Path) -> Figures:
    """From the raw files, if the run has changed since it was reported or is from before."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        kept: Figures = json.loads((folder / _NAME).read_bytes())
        is_whole = all(one.keys() == Figure.__required_keys__ for one in kept["figures"])
        is_fresh = (kept["rules"], kept["log_bytes"]) == (_RULES, _log_bytes(folder))
        if is_whole and is_fresh and kept["status"] != "running":
            return kept
    from fleetprof.store.load import load_run

    made = _figures_of(load_run(folder))
    if made["status"] != "running":  # whose controller may be writing the file too
        with contextlib.suppress(OSError):  # runs may be kept read-only
            write_json(folder / _NAME, made)
    return made


def _figures_of(run: "StoredRun") -> Figures:
    from fleetprof.analysis.compare.samples import deciding_values
    from fleetprof.analysis.padding import paddings
    from fleetprof.model.selection import grouped, hosts_left_out, over_rounds
    from fleetprof.model.window_names import repeated_name

    # A sum over the hosts that are left would pass for a slowdown.
    without, manifest = hosts_left_out(run), read_manifest(run.folder)
    apps = manifest["apps"] if manifest else {}
    partial = {name for name, app in apps.items() if without.intersection(app["hosts"])}
    padding = paddings(run)
    opened = grouped((window for window in run.windows if not window.is_round), repeated_name)
    padded: dict[str | None, float] = {
        name: max(padding.get(window.id, 0.0) for window in own) for name, own in opened.items()
    }
    figures: list[Figure] = [
        {
            "app": one.quantity.app,
            "name": one.quantity.name,
            "variant": one.variant,
            "host": one.host,
            "unit": one.quantity.unit,
            "better": one.quantity.better,
            "value": mean,
            "rounds": len(one.values),
            "window": one.quantity.window,
            "padding": padded.get(one.quantity.window) if one.quantity.kind == "runtime" else None,
        }
        for one in (deciding_values(run) if run.status != "running" else ())
        if one.quantity.better and (mean := over_rounds(one.values)) is not None
        if one.host or one.quantity.app not in partial
    ]
    size = _log_bytes(run.folder)
    return {"rules": _RULES, "status": run.status, "log_bytes": size, "figures": figures}


def _log_bytes(folder: Path) -> int:
    log = log_path(folder)
    return log.stat().st_size if log.exists() else 0
