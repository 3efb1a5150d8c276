"""Which files in an app's folder are its results.

A claim on disk says so before the command starts. The files stay where they are until a relay
sends them, so nothing depends on how the app, or its supervisor, ended. Links and copies only
guard them against later apps, tasks and rounds.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.supervise.listing import Listing, version
from fleetprof.protocol import wire
from fleetprof.protocol.claims import Claim, Item
from fleetprof.protocol.workloads import LaunchedSpec

_OPEN, _SETTLED, _COPIES, _LINKS = "claims", "settled", "copies", "links"  # in the run's folder
_SLICE_SECONDS = 0.02
_COARSEST_CLOCK_SECONDS = 2.5  # of a file system
_PIECE = 1 << 20
# By folder, what patterns matched in earlier rounds, so that no later one is credited with it.
_taken: dict[str, dict[str, str]] = {}
_copied_bytes = 0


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
        "kept": [],
        "items": None,
        "unmatched": spec["fetch"] or [],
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
        yield from _kept_and_new(scratch, claim)
    for item in claim["items"] or ():
        if item["kind"] == "file" and not (_is_in(scratch, _COPIES, item) or _is_unchanged(item)):
            item["kind"] = "overwritten"
        yield item


def _kept_and_new(scratch: Scratch, claim: Claim) -> Iterator[Item | None]:
    kinds = {item["name"]: item["kind"] for item in claim["kept"]}
    for item in claim["kept"]:
        if _is_in(scratch, _LINKS, item):  # what the app left running may have written more
            status = os.stat(item["source"])
            item["size"], item["version"] = status.st_size, version(status)
        yield item
    listing, replaced = _listing(scratch, claim), "/"
    for new in listing:
        kind = new and kinds.get(new["name"])
        if not new or new["name"].startswith(replaced):
            yield None
        elif kind in ("file", "link"):
            replaced = new["name"] + "/"
        elif not kind or new["kind"] == "unreadable":  # of a folder, only its name may be kept
            yield new
    claim["unmatched"] = [one for one in listing.unmatched() if one in claim["unmatched"]]


def _is_in(scratch: Scratch, folder: str, item: Item) -> bool:
    return item["kind"] == "file" and item["source"].startswith(f"{scratch.path}/{folder}/")


def _is_unchanged(item: Item) -> bool:
    try:
        return version(os.stat(item["source"])) == item["version"]
    except OSError as error:
        return isinstance(error, PermissionError)


def keep_matches(scratch: Scratch, spec: LaunchedSpec, room: int, lives_on: bool) -> Iterator[None]:
    """Guard what an ended unit's patterns match against what runs next.

    A hard link needs neither time nor room. A copy is safe from later writes, but would lack those
    of the unit's own processes, if any of them `lives_on`.
    """
    claim: Claim | None = files.read_record(_path(scratch, _OPEN, spec["id"]))
    if not claim:
        return
    own = os.path.realpath(f"{scratch.work}/{claim['cwd']}") + "/"
    is_task = is_final = spec["about"]["task"] is not None
    # Root's files are not handed to the user while they have a second name.
    needs_copies = is_task or spec["about"]["round"] is not None or scratch.uid != os.geteuid()
    found = []
    for item in items(scratch, claim):
        yield None
        if item and item["kind"] == "file":
            item["source"] = path = os.path.realpath(item["source"])
            if (needs_copies and not lives_on) or not path.startswith(own):
                yield from _copy(scratch, item, room)
            if item["source"] == path:
                _link(scratch, item)
            if item["source"] != path:
                claim["kept"].append(item)
        elif item and item["kind"] in ("folder", "link"):
            claim["kept"].append(item)
        elif item and item["kind"] in ("unreadable", "deep"):
            is_final = False  # it may yet be mended, or read as root
        found += [item] if item else []
    if is_final:  # or a task would be credited with later ones' files in a folder that they share
        claim["kept"], claim["items"] = [], found
    _save(scratch, _OPEN, claim)


def set_aside(scratch: Scratch, room: int) -> loop.Steps[None]:
    """Save a round's results from the next one."""
    return paced(_setting_aside(scratch, room))


def _setting_aside(scratch: Scratch, room: int) -> Iterator[None]:
    for claim in _read_all(scratch, _OPEN):
        found = []
        for item in items(scratch, claim):
            found += [item] if item else []
            yield None
        if claim["patterns"]:
            _taken[claim["cwd"]] = {**claim["known"], **{i["name"]: i["version"] for i in found}}
        for item in sorted(found, key=lambda one: one["size"]):
            if item["kind"] == "file" and not _is_in(scratch, _COPIES, item):
                yield from _copy(scratch, item, room)
        claim["items"], claim["kept"], claim["known"] = found, [], {}
        _save(scratch, _SETTLED, claim)
        os.unlink(_path(scratch, _OPEN, claim["id"]))
        yield None


def _new_path(scratch: Scratch, folder: str) -> str:
    return f"{scratch.path}/{folder}/{os.urandom(12).hex()}"


def _link(scratch: Scratch, item: Item) -> None:
    with suppress(OSError):
        path = _new_path(scratch, _LINKS)
        scratch.make(os.path.dirname(path))
        os.link(item["source"], path)
        item["source"] = path


def _copy(scratch: Scratch, item: Item, room: int) -> Iterator[None]:
    """As far as `room` bytes for the run allow. Otherwise the item stands for the original."""
    global _copied_bytes
    # What runs next needs room too.
    if item["size"] > min(room - _copied_bytes, files.free_bytes(scratch.path) // 4):
        return
    _copied_bytes += item["size"]
    path, size = _new_path(scratch, _COPIES), 0
    try:
        scratch.make(os.path.dirname(path))
        files.write(path, b"", 0o600)
        with open(item["source"], "rb") as source, open(path, "ab") as copy:
            # No more than was listed: another process may go on adding to it.
            for start in range(0, item["size"], _PIECE):
                size += copy.write(source.read(min(_PIECE, item["size"] - start)))
                yield None
        item["source"], item["size"] = path, size
    except OSError:
        files.remove(path)
