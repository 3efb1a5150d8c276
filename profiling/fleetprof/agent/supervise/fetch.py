"""Which files in an app's folder are its results.

A claim on disk says so before the command starts. The files stay where they are until a relay
sends them, so nothing depends on how the app, or its supervisor, ended. Only a later round in the
same folder makes it necessary to copy them.
"""

import os
from collections.abc import Iterable, Iterator

from fleetprof.agent import files, loop
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.supervise.listing import Listing, version
from fleetprof.protocol import wire
from fleetprof.protocol.claims import Claim, Item
from fleetprof.protocol.workloads import LaunchedSpec

_OPEN, _SETTLED, _COPIES = "claims", "settled", "copies"  # in the run's folder
_SLICE_SECONDS = 0.02
_COARSEST_CLOCK_SECONDS = 2.5  # of a file system
_PIECE = 1 << 20
# By folder, what patterns matched in earlier rounds, so that no later one is credited with it.
_taken: dict[str, dict[str, str]] = {}


def paced(steps: Iterable[object]) -> loop.Steps[None]:
    """Go through slow work without keeping the supervisor from its other jobs."""
    rested = loop.now()
    for _ in steps:
        if loop.now() - rested > _SLICE_SECONDS:
            yield from loop.sleep(0)
            rested = loop.now()


def claim_matches(scratch: Scratch, spec: LaunchedSpec) -> None:
    if not os.path.exists(_path(scratch, _OPEN, spec["id"])):
        _save(scratch, _OPEN, _claim(spec, _taken.get(spec["cwd"], {})))


def claim_changes(scratch: Scratch, spec: LaunchedSpec) -> loop.Steps[None]:
    claim = _claim(spec, {})
    yield from paced(_note_known(scratch, claim))
    path = _save(scratch, _OPEN, claim)
    # A file that is rewritten within one tick of the file system's clock would look unchanged.
    stamps = {one.rpartition(" ")[2] for one in claim["known"].values()} - {"folder", "link"}

    def has_ticked() -> bool:
        os.utime(path)
        return str(os.stat(path).st_mtime_ns) not in stamps

    if stamps:
        yield from loop.poll(has_ticked, _COARSEST_CLOCK_SECONDS)


def claim_pool(scratch: Scratch, task: LaunchedSpec) -> None:
    """Tasks reach the folder above theirs, through the links to what was shipped."""
    claim = _claim(task, {})
    claim["id"], claim["cwd"] = os.path.dirname(task["id"]), os.path.dirname(task["cwd"])
    claim["has_tasks"] = True
    if not os.path.exists(_path(scratch, _OPEN, claim["id"])):
        for _ in _note_known(scratch, claim):  # with no pause, in which another task would start
            pass
        _save(scratch, _OPEN, claim)


def _claim(spec: LaunchedSpec, known: dict[str, str]) -> Claim:
    return {
        "id": spec["id"],
        "cwd": spec["cwd"],
        "patterns": spec["fetch"],
        "known": known,
        "has_tasks": False,
        "items": None,
        "unmatched": [],
    }


def _note_known(scratch: Scratch, claim: Claim) -> Iterator[None]:
    known = {}
    for item in _listing(scratch, claim):
        if item:
            known[item["name"]] = item["version"]
        yield None
    claim["known"] = known


def _listing(scratch: Scratch, claim: Claim) -> Listing:
    folder = scratch.work + "/" + claim["cwd"]
    listing = Listing(folder, claim["known"], claim["patterns"], scratch.work)
    if claim["has_tasks"]:
        listing.skipped = {
            name
            for name in files.names_in(folder)
            if name.startswith("task-") and name[5:].replace(".", "").isdigit()
        }
    return listing


def _path(scratch: Scratch, folder: str, unit: str) -> str:
    # As deep as the unit, since its id as one name might be too long.
    return f"{scratch.path}/{folder}/{unit}%"


def _save(scratch: Scratch, folder: str, claim: Claim) -> str:
    path, part = _path(scratch, folder, claim["id"]), scratch.path + "/claim.part"
    scratch.make(os.path.dirname(path))
    files.write(part, wire.encode(claim), 0o600)
    scratch.hand_over(part)
    os.replace(part, path)
    return path


def _read_all(scratch: Scratch, folder: str) -> Iterator[Claim]:
    for parent, folders, names in os.walk(f"{scratch.path}/{folder}"):
        folders.sort()
        yield from filter(None, (files.read_record(f"{parent}/{one}") for one in sorted(names)))


def claims(scratch: Scratch) -> Iterator[Claim]:
    yield from _read_all(scratch, _SETTLED)
    for claim in _read_all(scratch, _OPEN):
        if not os.path.exists(_path(scratch, _SETTLED, claim["id"])):
            yield claim


def items(scratch: Scratch, claim: Claim) -> Iterator[Item | None]:
    """Afterwards, the claim has the patterns that gave nothing."""
    if claim["items"] is None:
        listing = _listing(scratch, claim)
        yield from listing
        claim["unmatched"] = listing.unmatched()
    for item in claim["items"] or ():
        if item["kind"] == "file" and not _is_unchanged(item):
            item["kind"] = "overwritten"
        yield item


def _is_unchanged(item: Item) -> bool:
    try:
        return version(os.stat(item["source"])) == item["version"]
    except OSError as error:
        return isinstance(error, PermissionError)


def set_aside(scratch: Scratch, room: int) -> loop.Steps[None]:
    """Save a round's results from the next one, as far as `room` bytes for the run allow."""
    return paced(_setting_aside(scratch, room))


def _setting_aside(scratch: Scratch, room: int) -> Iterator[None]:
    copies = f"{scratch.path}/{_COPIES}"
    scratch.make(copies)
    for _, _, status in files.below(copies):
        room -= status.st_size
        yield None
    for claim in _read_all(scratch, _OPEN):
        found = []
        for item in items(scratch, claim):
            found += [item] if item else []
            yield None
        if claim["patterns"]:
            _taken[claim["cwd"]] = {**claim["known"], **{i["name"]: i["version"] for i in found}}
        for item in sorted(found, key=lambda one: one["size"]):
            # The next round needs room too.
            if item["kind"] == "file" and item["size"] <= min(room, files.free_bytes(copies) // 4):
                room -= item["size"]
                yield from _copy(item, f"{copies}/{os.urandom(12).hex()}")
        claim["items"], claim["known"] = found, {}
        _save(scratch, _SETTLED, claim)
        os.unlink(_path(scratch, _OPEN, claim["id"]))
        yield None


def _copy(item: Item, path: str) -> Iterator[None]:
    """If it fails, the item still stands for the original, as long as that is unchanged."""
    try:
        files.write(path, b"", 0o600)
        with open(item["source"], "rb") as source, open(path, "ab") as copy:
            for data in iter(lambda: source.read(_PIECE), b""):
                copy.write(data)
                yield None
        status = os.stat(path)
        item["source"], item["size"], item["version"] = path, status.st_size, version(status)
    except OSError:
        files.remove(path)
