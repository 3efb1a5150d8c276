"""Fetching a host's results into the run's folder, verified and safe from a crash."""

import os
import time
from itertools import islice
from pathlib import Path
from typing import TextIO

from fleetprof.errors import unstorable
from fleetprof.protocol import HOST_UNIT, transfer
from fleetprof.protocol.replies import Left
from fleetprof.protocol.requests import Allowance, Fetch, Fetched
from fleetprof.run.links.link import HostLink
from fleetprof.run.links.session import Heard, Refused
from fleetprof.store.entries import Collected, LeftBehind
from fleetprof.store.homecoming import LEFT_BEHIND
from fleetprof.store.manifest import MANIFEST
from fleetprof.store.sums import CHECKSUMS

_JOURNAL = f"{HOST_UNIT}/journal.jsonl"
_DRAFTS = {name: f"{name}.part" for name in (CHECKSUMS, LEFT_BEHIND)}
_UNASKED_BYTES = 100 << 20
_WORTH_KEEPING = 1 << 20
_LARGE = 6 << 20
_MOST_INLINE = 2000
_MOST_FSYNCS = 500
_MOST_NAMED = 5
_MOST_LISTED_BYTES = 256 << 20


def usual_allowance(max_bytes: int) -> Allowance:
    # The host stops recording at its next look after the limit, so some excess is to be expected.
    total = 2 * max_bytes + (64 << 20)
    return {"total": total, "asked": max_bytes, "unasked": min(max_bytes, _UNASKED_BYTES)}


def collect(link: HostLink, folder: Path, allowance: Allowance) -> Collected:
    if link.journal and link.journal.error:
        raise _refusal(link.journal.error)
    if not (folder / MANIFEST).exists():
        raise _refusal(FileNotFoundError())
    results: list[tuple[Collected, bool]] = []

    def download() -> None:
        results.append(_Download(link, folder / "hosts" / link.name, allowance).run())

    link.persist(download, link.resume)
    # The app went through sudo by itself.
    if results[-1][1] and link.become_root():
        link.persist(download, link.resume)
    link.post(results[-1][0])
    return results[-1][0]


def checksums(root: Path) -> dict[str, str]:
    """For the manifest: that of a host's list, and as many from the list as are readable there."""
    if not (root / CHECKSUMS).exists():
        return {}
    with (root / CHECKSUMS).open(errors="surrogateescape", newline="\n") as file:
        lines = [line.rstrip("\n").partition("  ") for line in islice(file, _MOST_INLINE)]
    listed = {name: digest for digest, _, name in lines if not digest.startswith("\\")}
    return listed | {CHECKSUMS: transfer.checksum(str(root / CHECKSUMS))}


class _Download:
    def __init__(self, link: HostLink, root: Path, allowance: Allowance) -> None:
        self._link, self._root, self._allowance = link, root, allowance
        self._have: dict[str, str] = {}
        self._names: list[str] = []
        self._left: dict[tuple[str, bool], LeftBehind] = {}
        self._count = self._done = self._total = self._excess = self._listed = 0
        self._told = 0.0

    def run(self) -> tuple[Collected, bool]:
        """Also whether root could read more."""
        try:
            fetched = self._receive()
            self._make_durable()
        except OSError as error:
            raise _refusal(error) from None
        except ValueError as error:
            raise Refused(f"its files were refused: {error}.") from None
        self._tell(self._done)
        collected: Collected = {
            "e": "collected",
            "host": self._link.name,
            "files": self._count,
            "size": self._done,
            "whole": self._total + self._excess,
            "left": list(self._left.values()),
            "unmatched": fetched["unmatched"],
        }
        return collected, fetched["needs_root"]

    def _receive(self) -> Fetched:
        (self._root / HOST_UNIT).mkdir(parents=True, exist_ok=True)
        # A file's last piece may cost more here than the host reckoned.
        limit = 1.01 * self._allowance["total"]
        self._receiver = transfer.Receiver(str(self._root), limit, to_be_synced=True)
        self._have = {
            name: transfer.checksum(path)
            for path, name, status in transfer.walk(str(self._root), "")
            if status.st_size >= _WORTH_KEEPING and name != _JOURNAL
        }
        try:
            with self._draft(CHECKSUMS) as self._sums, self._draft(LEFT_BEHIND) as self._lacking:
                request: Fetch = {"op": "fetch", "have": self._have, "allowance": self._allowance}
                fetched = self._link.session.ask(request, Fetched, self._take)
            # Only now, so that a second try that is cut short leaves the lists of the first.
            for name, draft in _DRAFTS.items():
                (self._root / draft).replace(self._root / name)
            if not self._left:
                (self._root / LEFT_BEHIND).unlink()
            return fetched
        finally:
            self._receiver.abandon()
            for draft in _DRAFTS.values():
                (self._root / draft).unlink(missing_ok=True)

    def _draft(self, name: str) -> TextIO:
        return (self._root / _DRAFTS[name]).open("w", errors="surrogateescape")

    def _take(self, heard: Heard, payload: bytes) -> None:
        if heard["e"] == "total":
            self._total = heard["size"]
            if self._total > _LARGE:
                # Once it has freed a block this large, glibc keeps smaller ones for reuse, and
                # stops asking the kernel for fresh pages for every piece.
                bytes(_LARGE)
        elif heard["e"] == "kept":
            if heard["file"] not in self._have:
                raise ValueError(f"{heard['file']} is not here yet")
            self._note(heard["file"], self._have.pop(heard["file"]))
        elif heard["e"] == "left":
            self._note_left(heard)
        elif heard["e"] == "folder":
            self._receiver.take(heard, payload)
        elif heard["e"] == "link":
            if (
                heard["link"].casefold().startswith(f"{HOST_UNIT}/")
                and heard["link"].count("/") < 2
            ):
                raise ValueError(f"{heard['link']} is not the host's to send")
            self._receiver.take(heard, payload)
        elif heard["e"] == "file":
            if heard["file"] in (_JOURNAL, *_DRAFTS, *_DRAFTS.values()):
                raise ValueError(f"{heard['file']} is not the host's to send")
            if self._receiver.take(heard, payload) and heard["sha256"]:
                self._note(heard["file"], heard["sha256"])
            self._done += len(payload)
        if time.monotonic() - self._told > 0.1:
            self._tell(self._total)

    def _tell(self, total: int) -> None:
        self._told = time.monotonic()
        self._link.post(
            {"e": "transfer", "host": self._link.name, "done": self._done, "total": total}
        )

    def _note(self, name: str, digest: str) -> None:
        self._count += 1
        if self._count <= _MOST_FSYNCS:
            self._names.append(name)
        escaped = _escaped(name)
        self._sums.write(("" if escaped == name else "\\") + f"{digest}  {escaped}\n")

    def _note_left(self, left: Left) -> None:
        why, size = left["why"], max(0, left["size"])
        name = left["file"] + (f" -> {left['target']}" if left["target"] else "")
        group = self._left.setdefault(
            (why, left["is_asked"]),
            {"why": why, "is_asked": left["is_asked"], "count": 0, "size": 0, "names": []},
        )
        group["count"] += 1
        group["size"] += size
        if group["count"] <= _MOST_NAMED:
            group["names"].append(name if len(name) < 160 else f"{name[:60]}...{name[-60:]}")
        if why == "too-large":
            self._excess += max(size, transfer.LEAST_COST + 1)
        if self._listed < _MOST_LISTED_BYTES:
            self._listed += self._lacking.write(f"{why}\t{size}\t{_escaped(name)}\n")

    def _make_durable(self) -> None:
        """The host's copy goes next, so ours must survive a crash."""
        if self._count > _MOST_FSYNCS:
            os.sync()
            return
        for name in (*self._names, _JOURNAL, CHECKSUMS):
            if (self._root / name).exists():
                with (self._root / name).open("rb") as file:
                    os.fsync(file.fileno())


def _escaped(name: str) -> str:
    """As sha256sum does."""
    return name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")


def _refusal(error: OSError) -> Refused:
    return Refused(
        f"its results stay on the host, since they cannot be stored: {unstorable(error)}"
    )
