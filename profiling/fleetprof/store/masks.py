"""Finding a run's secrets in text by their fingerprints, so that no copy of them is stored.

`collect` and `report` must mask what an app echoed, long after the secrets were at hand.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from fleetprof import secrecy
from fleetprof.errors import UsageError
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Profile
from fleetprof.model.readings import Note, Reading
from fleetprof.model.run import StoredRun
from fleetprof.model.wall_time import Party
from fleetprof.text import ESCAPE_CODE, uncoloured

MASKS = "masks.json"
_SHORTEST = 4  # hiding "1" or "on" everywhere would garble the text, and show what it is
_MOST_SEARCHED = 64 << 20
# Quoting and line endings break a secret up at these, so its pieces are looked for too.
_BREAKS = re.compile(r"""[\r\n'"\\$`]+""")
_LEAST_PIECE = 6
_COLOURED = 32  # bytes that one byte of a secret may grow to, with colour codes around it
_NAMED_REACH = 8192  # for a name and its value, which may be a long bearer token


class Fingerprint(NamedTuple):
    length: int
    sum: int  # of its bytes' weights: a quick first test at every offset
    digest: str
    is_word: bool  # it counts only between word boundaries


class Mask:
    def __init__(self, salt: bytes = b"", prints: Iterable[Fingerprint] = ()) -> None:
        self._salt, self.prints = salt, set(prints)
        self._by_length: dict[int, dict[str, Fingerprint]] = {}
        for one in sorted(self.prints, key=lambda one: not one.is_word):
            self._by_length.setdefault(one.length, {})[one.digest] = one
        self.reach = max(_NAMED_REACH, _COLOURED * max(self._by_length, default=0))
        self.text = functools.lru_cache(4096)(self._text)

    @classmethod
    def of(cls, certain: Iterable[str], possible: Iterable[str] = ()) -> "Mask":
        salted = cls(os.urandom(16))
        prints = [
            Fingerprint(len(data), int(salted._sums(data)[-1]), salted._digest(data), is_word)
            for values, is_word in ((certain, False), (possible, True))
            for value in values
            for data in map(_bytes, _spellings(value))
        ]
        return cls(salted._salt, prints)

    @classmethod
    def read(cls, folder: Path) -> "Mask":
        try:
            stored = json.loads((folder / MASKS).read_bytes())
            return cls(bytes.fromhex(stored["salt"]), map(Fingerprint._make, stored["prints"]))
        except FileNotFoundError:
            return cls()
        except PermissionError:
            raise UsageError(
                f"{folder} holds secrets, so only its owner may read its raw files. "
                "Use its report.html, summary.json and tables."
            ) from None
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise UsageError(
                f"{folder / MASKS} is damaged ({error}). Restore it from a copy, or delete it "
                "to have secrets shown."
            ) from None

    def write(self, folder: Path) -> None:
        if not self.prints:
            (folder / MASKS).unlink(missing_ok=True)
            return
        part = folder / f".{MASKS}.part"
        part.touch(0o600)
        part.write_text(json.dumps({"salt": self._salt.hex(), "prints": sorted(self.prints)}))
        part.replace(folder / MASKS)

    def only(self, prints: Iterable[Fingerprint]) -> "Mask":
        return Mask(self._salt, prints)

    def _text(self, text: str) -> str:
        """Also what its own name gives away, as in `--password=X`."""
        if self.prints:
            data = _bytes(text)
            text = self.part(data, 0, len(data)).decode(errors="backslashreplace")
        return secrecy.without_named(text)

    def uncoloured(self, output: str) -> str:
        """Colours go first, since one may part a secret from the name that gives it away."""
        return self.text(uncoloured(output))

    def within(self, value: Any) -> Any:
        """Each string in a value as JSON has them."""
        if isinstance(value, dict):
            return {key: self.within(one) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.within, value))
        return self.text(value) if isinstance(value, str) else value

    def part(self, data: bytes, start: int, end: int) -> bytes:
        """`data[start:end]`, also without what it has of a secret that lies across either edge."""
        spans = [
            (max(0, begins - start), ends - start)
            for begins, ends in self._spans(data)
            if start < ends and begins < end
        ]
        if not spans:
            return data[start:end]
        return secrecy.blanked(data[start:end].decode("latin-1"), spans).encode("latin-1")

    def stream(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """A secret may lie across two pieces, so the end of each waits for the next."""
        held, start = b"", 0
        for piece in pieces:
            held += piece
            if (end := len(held) - self.reach) > start:
                yield self.part(held, start, end)
                start = min(end, self.reach)
                held = held[end - start :]
        if len(held) > start:
            yield self.part(held, start, len(held))

    def held_in(self, data: bytes) -> set[Fingerprint]:
        return {one for text, _ in _readings(data) for _, one in self._find(text)}

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Of the secrets that are known, and of those that a name gives away."""
        for text, places in _readings(data):
            known = ((at, at + one.length) for at, one in self._find(text))
            for begins, ends in (*known, *secrecy.spans_in_output(text)):
                yield int(places[begins]), int(places[ends - 1]) + 1

    def _find(self, data: bytes) -> Iterator[tuple[int, Fingerprint]]:
        if not self.prints or len(data) < _SHORTEST:
            return
        sums = self._sums(data)
        for length, known in self._by_length.items():
            for at in np.flatnonzero(self._wanted[length][sums[length:] - sums[:-length]]).tolist():
                one = known.get(self._digest(data[at : at + length]))
                around = data[max(0, at - 1) : at], data[at + length : at + length + 1]
                if one and not (one.is_word and any(side.isalnum() for side in around)):
                    yield at, one

    @functools.cached_property
    def _wanted(self) -> "dict[int, np.typing.NDArray[np.bool_]]":
        wanted = {length: np.zeros(1 << 16, bool) for length in self._by_length}
        for one in self.prints:
            wanted[one.length][one.sum % (1 << 16)] = True
        return wanted

    @functools.cached_property
    def _weights(self) -> "np.typing.NDArray[np.uint16]":
        return np.frombuffer(hashlib.shake_128(self._salt).digest(512), "<u2")

    def _sums(self, data: bytes) -> "np.typing.NDArray[np.uint16]":
        """Of the bytes before each offset, wrapping at 16 bits."""
        sums = np.zeros(len(data) + 1, np.uint16)
        np.cumsum(self._weights[np.frombuffer(data, np.uint8)], dtype=np.uint16, out=sums[1:])
        return sums

    def _digest(self, data: bytes) -> str:
        return hashlib.blake2b(data, digest_size=8, key=self._salt).hexdigest()


def _readings(data: bytes) -> "Iterator[tuple[bytes, range | IntArray]]":
    """As it is, and without colours, which grep puts inside a word; with each byte's offset."""
    yield data, range(len(data))
    if b"\x1b" in data:
        is_text = np.ones(len(data), bool)
        for code in re.finditer(ESCAPE_CODE.encode(), data):
            is_text[code.start() : code.end()] = False
        yield np.frombuffer(data, np.uint8)[is_text].tobytes(), np.flatnonzero(is_text)


def _spellings(value: str) -> set[str]:
    """As it is, and as a URL, JSON or a shell's quoting leaves it."""
    if len(value) < _SHORTEST:
        return set()
    pieces = [piece for piece in _BREAKS.split(value) if len(piece.strip()) >= _LEAST_PIECE]
    quoted = [spell(_bytes(value), "") for spell in (quote, quote_plus)]
    in_shell = [value.replace("'", escape) for escape in ("'\"'\"'", "'\\''")]
    return {value, json.dumps(value)[1:-1], *quoted, *in_shell, *pieces}


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def keep_private(folder: Path, mask: Mask) -> None:
    """For a new run. Until all of it is here, any raw file may come to hold a secret."""
    if mask.prints:
        mask.write(folder)
        (folder / "hosts").mkdir(0o700)


def settle(folder: Path, is_whole: bool) -> None:
    """Make the raw files that hold a secret private, and forget the secrets that none holds.

    A fingerprint would let whoever is given the run test guesses at a password.
    """
    if not (mask := Mask.read(folder)).prints:
        return
    files = [one for one in (folder / "hosts").rglob("*") if stat.S_ISREG(one.lstat().st_mode)]
    is_searched = is_whole and sum(path.stat().st_size for path in files) <= _MOST_SEARCHED
    needed: set[Fingerprint] = set() if is_searched else mask.prints
    for path in files:
        found = mask.held_in(path.read_bytes()) if is_searched else mask.prints
        if found:
            needed |= found
            with contextlib.suppress(PermissionError):  # not every file system has modes
                path.chmod(path.stat().st_mode & 0o700)
    mask.only(needed).write(folder)
    if not needed:
        with contextlib.suppress(PermissionError):
            (folder / "hosts").chmod(folder.stat().st_mode)


def _masked_note(text: str, mask: Mask) -> str:
    if mask.text(text) == text:
        return text
    note = Note.of(text)
    return Note(mask.text(note.problem), mask.within(note.remedy), mask.text(note.topic), note.tone)


def _masked_owners(profile: Profile, mask: Mask) -> Profile:
    owners = [
        one._replace(process=mask.text(one.process), thread=mask.within(one.thread))
        for one in profile.owners
    ]
    return profile if owners == list(profile.owners) else replace(profile, owners=owners)


def _mask_waits(reading: Reading, mask: Mask) -> None:
    """A secret may be part of a path, of a tuning variable, or of a process's or thread's name."""

    def party(one: Party) -> Party:
        return one._replace(process=mask.text(one.process))

    if context := reading.context:
        context.tuning = {name: mask.text(value) for name, value in context.tuning.items()}
        context.neighbours = [replace(one, party=party(one.party)) for one in context.neighbours]
        for series in reading.series:
            series.labels = {name: mask.text(value) for name, value in series.labels.items()}
    if table := reading.processes:
        rows = [
            one._replace(name=mask.text(one.name), container=mask.within(one.container))
            for one in table.processes
        ]
        reading.processes = table._replace(processes=rows)
    if wall := reading.wall_time:
        activities = [
            one._replace(target=mask.within(one.target), holder=one.holder and party(one.holder))
            for one in wall.activities
        ]
        threads = [
            one._replace(process=mask.text(one.process), name=mask.text(one.name))
            for one in wall.threads
        ]
        reading.wall_time = replace(wall, activities=activities, threads=threads)


def mask_run(run: StoredRun) -> None:
    """All the text in it that came from an app, a tool or a command line."""
    mask = Mask.read(run.folder)
    masked = mask.text
    run.command = list(map(masked, run.command))
    run.warnings = list(map(masked, run.warnings))
    run.stacks.rename_roots(masked)
    for host in run.hosts.values():
        host.error = host.error and masked(host.error)
    for one in (*run.executions, *run.auxiliary):
        one.command = one.command and masked(one.command)
        one.item = one.item and masked(one.item)
        one.reason = one.reason and mask.uncoloured(one.reason)
        for capture in one.captures:
            capture.reading.notes = [_masked_note(note, mask) for note in capture.reading.notes]
            _mask_waits(capture.reading, mask)
            profiles = capture.reading.profiles
            capture.reading.profiles = [_masked_owners(profile, mask) for profile in profiles]
    for window in run.windows:
        own = window.recorded.items()
        window.recorded = {masked(name): one._replace(unit=masked(one.unit)) for name, one in own}
    for event in run.events:
        if event.name == "ended":
            event.detail.update(mask.within(event.detail))
