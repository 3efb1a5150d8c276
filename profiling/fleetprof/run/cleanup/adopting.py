"""Making a local record for runs that only their hosts know, so that `collect` can finish them."""

import contextlib
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from fleetprof.errors import UsageError, unwritable
from fleetprof.protocol import check, wire
from fleetprof.protocol.transfer import is_inside
from fleetprof.run.cleanup.finder import Found, RunFinder
from fleetprof.run.links.clock import now
from fleetprof.run.links.copies import Copy, read_copy
from fleetprof.run.links.link import AgentAddress, HostLink
from fleetprof.run.links.session import Refused
from fleetprof.store.entries import Clock, RunEntry
from fleetprof.store.log import RunLock, log_path
from fleetprof.store.manifest import MANIFEST, Manifest, PlannedHost, read_manifest, write_json
from fleetprof.store.masks import MASKS
from fleetprof.store.runs import list_runs, mark_latest

_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]+")
_ENTRIES = check.tags(RunEntry | Clock, "e")
_ANOTHERS = "left alone, since another user or machine started it; name it with --run"
_UNVISITED = "its part of the run has not been found. Give it to `collect --hosts`."


class Adopted(NamedTuple):
    folders: list[Path]  # of the runs that the hosts hold, the oldest first
    spared: list[Found]  # they are going, and may be a colleague's
    troubles: list[tuple[str, str]]  # by host


class _Part(NamedTuple):
    found: Found
    address: AgentAddress
    copy: Copy


def adopt(finder: RunFinder, out: Path) -> Adopted:
    parts = defaultdict[str, list[_Part]](list)
    known: set[str] = set()
    spared: list[Found] = []

    def act(link: HostLink, found: Found) -> None:
        if not _RUN_ID.fullmatch(found.run):
            raise Refused("that is no run's id")
        manifest = _recorded(out / found.run)
        planned = manifest["hosts"].values() if manifest else ()
        if any(one["folder"] == found.path and "unreachable" not in one for one in planned):
            known.add(found.run)
        elif found.is_followed and not (manifest or finder.runs):
            spared.append(found)
        elif found.state != "staging" and link.reopen():
            copy = read_copy(link.session)
            _check(copy, found)
            if found.state == "running" and not (copy.is_own or manifest or finder.runs):
                found.done = _ANOTHERS  # collecting would end it, and its link may only be down
                spared.append(found)
            else:
                parts[found.run].append(_Part(found, link.address, copy))

    found, unreachable = finder.visit(act)
    troubles = list(unreachable.items())
    for one in found:
        advice = f"Its files are in {one.path}."
        troubles += [(one.host, f"run {one.run}: {why}. {advice}") for why in one.problems]
    for run, its in parts.items():
        try:
            _record(out / run, its)
        except OSError as error:
            raise unwritable(out / run, error, "--out") from None
    if parts and not (out / "latest").exists():
        mark_latest(list_runs(out)[-1])
    return Adopted([out / run for run in sorted({*known, *parts})], spared, troubles)


def _recorded(folder: Path) -> Manifest | None:
    return read_manifest(folder) if (folder / MANIFEST).exists() else None


def _check(copy: Copy, found: Found) -> None:
    """These names become paths here."""
    manifest = copy.manifest
    collectors = [one["name"] for host in manifest["hosts"].values() for one in host["collectors"]]
    names = [*copy.hosts, *manifest["apps"], *collectors]
    ids = [one["id"] for one in (*manifest["rounds"], *copy.entries) if one.get("id")]
    placed = {host for app in manifest["apps"].values() for host in app["hosts"]}
    is_whole = len(manifest["hosts"]) == 1 and placed.union(manifest["hosts"]) <= set(copy.hosts)
    is_safe = all(map(is_inside, names + ids)) and "/" not in "".join(names)
    if manifest["id"] != found.run or "imported" in manifest or not (is_whole and is_safe):
        raise Refused("the host's copy of its manifest is damaged")


def _record(folder: Path, parts: list[_Part]) -> None:
    """The manifest comes last: until then it is no run, and all this may be done again."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = RunLock(folder)
    try:
        if not lock.acquire():
            raise UsageError(f"another command is at work in {folder}. Try again once it is done.")
        first, manifest = max(parts, key=lambda part: len(part.copy.entries)), _recorded(folder)
        lines = [line for part in parts for line in _lines(part.copy, clocks=True)]
        if manifest is None:
            manifest = {**first.copy.manifest, "hosts": dict.fromkeys(first.copy.hosts, _absent())}
            log_path(folder).write_bytes(b"")
            lines += _lines(first.copy, clocks=False)
            if first.copy.masks:
                (folder / MASKS).touch(0o600)
                (folder / MASKS).write_text(first.copy.masks)
                (folder / "hosts").mkdir(0o700, exist_ok=True)
        lines += [
            wire.encode({"t": now(), "e": "borrowed", "host": host})
            for part in parts
            for host in part.copy.manifest["hosts"]
            if not part.copy.is_own
        ]
        with log_path(folder).open("ab") as log:
            log.writelines(lines)
        for found, address, copy in parts:
            ((name, planned),) = copy.manifest["hosts"].items()
            planned.pop("unreachable", None)
            # How to reach a host is never taken from a host.
            planned["route"], planned["python"] = address.route.stored(), address.python
            manifest["hosts"][name] = {**planned, "folder": found.path}
        write_json(folder / MANIFEST, manifest)
    finally:
        lock.release()


def _lines(copy: Copy, clocks: bool) -> list[bytes]:
    lines = []
    for entry in copy.entries:
        with contextlib.suppress(check.Malformed):
            if (check.tagged(_ENTRIES, entry)["e"] == "clock") == clocks:
                lines.append(wire.encode(entry))
    return lines


def _absent() -> PlannedHost:
    return {
        "route": {},
        "python": None,
        "folder": "",
        "facts": {},
        "kernel_id": "",
        "vars": {},
        "collectors": [],
        "unreachable": _UNVISITED,
    }
