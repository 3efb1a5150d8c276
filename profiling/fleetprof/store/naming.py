"""Giving a stored run the names, lines and source that debug files have for it."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fleetprof.model.names import Described
from fleetprof.model.run import StoredRun
from fleetprof.store.load import load_run
from fleetprof.store.manifest import read_manifest
from fleetprof.store.masks import Mask
from fleetprof.store.names import PLACES, write_names
from fleetprof.store.sums import sums_of
from fleetprof.symbols.search import Search


def named(run: StoredRun, places: Sequence[str] | None = None) -> StoredRun:
    """Without `places`, those of its cluster file are searched, until all of the run is here.

    They are then forgotten, so that whoever is given the run asks no server of another's choice.
    """
    folder = run.folder
    own = _own_places(folder) if places is None else []
    troubles = []
    if run.names.sampled:
        search = Search(places or own)
        found = _search(run, search) if search.places else {}
        mask = Mask.read(folder)
        troubles = list(map(mask.text, search.troubles()))
        if found:
            _drop_folded(run)
            for build_id, described in found.items():
                write_names(folder, build_id, _masked(described, mask))
            run = load_run(folder, thorough=True)
        elif places and not troubles and not run.names.described:
            troubles = ["--symbols: no file there has the build id of a binary in this run."]
    elif places:
        troubles = ["--symbols: this run kept no addresses to name. Record it again."]
    if (
        own
        and run.status != "running"
        and all(h.complete or h.is_gone or h.status == "unreachable" for h in run.hosts.values())
    ):
        (folder / PLACES).unlink(missing_ok=True)
    run.warnings += troubles
    return run


def _own_places(folder: Path) -> list[str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return list(map(str, json.loads((folder / PLACES).read_bytes())))
    return []


def _search(run: StoredRun, search: Search) -> dict[str, Described]:
    """The busiest binaries come first, and all names before any source: servers get little time."""
    binaries = sorted(run.names.sampled.items(), key=lambda pair: -pair[1].samples)
    known, found = run.names.described, {}
    for build_id, binary in binaries:
        if described := search.described(build_id, binary, known.get(build_id)):
            found[build_id] = described
    for build_id, binary in binaries:
        described = found.get(build_id) or known.get(build_id)
        if described := described and search.with_source(build_id, binary, described):
            found[build_id] = described
    return found


def _masked(described: Described, mask: Mask) -> Described:
    files = described.source.items()
    return replace(described, source={f: mask.within(lines) for f, lines in files})


def _drop_folded(run: StoredRun) -> None:
    """Those that we wrote are written anew. One that came from a host may be the app's own."""
    manifest = read_manifest(run.folder)
    for host, planned in manifest["hosts"].items() if manifest else ():
        root = run.folder / "hosts" / host
        fetched = {root / name for name, _ in sums_of(root, planned.get("checksums", {}))}
        captures = (c for one in run.executions if one.host == host for c in one.captures)
        for file in (file for capture in captures for file in capture.reading.unfolded):
            if (path := Path(f"{file.stem}.folded")) not in fetched:
                path.unlink(missing_ok=True)
