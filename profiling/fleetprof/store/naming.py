"""Giving a stored run the names, lines and source that debug files have for it."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fleetprof.model.names import Described
from fleetprof.model.run import StoredRun
from fleetprof.store.load import load_run
from fleetprof.store.manifest import read_manifest
from fleetprof.store.masks import Mask
from fleetprof.store.names import PLACES, write_names, write_source
from fleetprof.store.sums import sums_of
from fleetprof.symbols.search import Search

_SCRIPTS = (".go", ".py")  # whose frames have their lines from the host
_NO_MATCH = "--symbols: no file there has the build id of a binary in this run."
_NO_ADDRESSES = "--symbols: this run kept no addresses to name. Record it again."


def named(run: StoredRun, places: Sequence[str] | None = None) -> StoredRun:
    """Without `places`, those of its cluster file are searched, until all of the run is here.

    They are then forgotten, so that whoever is given the run asks no server of another's choice.
    """
    own = _own_places(run.folder) if places is None else []
    search = Search(places or own)
    found = _search(run, search) if search.places else {}
    if found or places is not None:  # `report` may find that the names were deleted
        _drop_folded(run)
    for build_id, described in found.items():
        write_names(run.folder, build_id, described)
    if found:
        run = load_run(run.folder, thorough=True)
    if search.places:
        _add_source(run, search)
    if places and not (search.troubles() or run.names.described or run.sources):
        run.warnings.append(_NO_MATCH if run.names.sampled else _NO_ADDRESSES)
    hosts = run.hosts.values()
    is_here = all(one.complete or one.is_gone or one.status == "unreachable" for one in hosts)
    if own and is_here and run.status != "running":
        (run.folder / PLACES).unlink(missing_ok=True)
    return run


def _own_places(folder: Path) -> list[str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return list(map(str, json.loads((folder / PLACES).read_bytes())))
    return []


def _search(run: StoredRun, search: Search) -> dict[str, Described]:
    """The busiest binaries come first, since servers get little time."""
    binaries = sorted(run.names.sampled.items(), key=lambda pair: -pair[1].samples)
    known, found = run.names.described, {}
    for build_id, binary in binaries:
        if described := search.described(build_id, binary, known.get(build_id)):
            found[build_id] = described
    return found


def _add_source(run: StoredRun, search: Search) -> None:
    wanted = defaultdict[str | None, dict[str, set[int]]](dict)
    for frame in run.stacks.frames:
        # Any other path is a host's word, and must not bring a file of keys onto the page.
        if frame.file and frame.known_line and (frame.recorded_as or frame.file.endswith(_SCRIPTS)):
            wanted[frame.build_id].setdefault(frame.file, set()).add(frame.known_line)
    mask, before = Mask.read(run.folder), dict(run.sources)
    for build_id, lines in wanted.items():
        kept = {file for its, file in before if its == build_id}
        for file, text in search.source(build_id, lines, kept, run.created).items():
            run.sources[build_id, file] = mask.within(text)
    if run.sources != before:
        write_source(run)
    run.warnings += map(mask.text, search.troubles())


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
