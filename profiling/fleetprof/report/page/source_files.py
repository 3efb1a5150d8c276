"""The source files that the page's lines are in, and as much of their text as it shows."""

import json
from array import array
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from fleetprof import secrecy
from fleetprof.errors import UsageError
from fleetprof.model.profile_choice import profiles_in
from fleetprof.model.profiles import JIT_MAP, Frame, StackTable
from fleetprof.model.run import StoredRun
from fleetprof.report.page.packing import pack
from fleetprof.run.experiment.signs import spans_in_file
from fleetprof.store.masks import Mask
from fleetprof.store.shipped_source import ShippedSource
from fleetprof.text import printable

CONTEXT = 2  # lines before and after, as in js/lines.js
MOST_LINES = 10_000
LONGEST_LINE = 240
_LONGEST_MASKED = 20_000
# A JIT's map has the line at which a function begins, and none of a sample.


class Where(NamedTuple):
    """Within this, a path means one file. Two apps may each have a `main.py`."""

    table: StackTable
    app: str | None
    variant: str | None


class _File(NamedTuple):
    name: str
    version: str  # what tells it from another of that name
    only_starts: bool
    lines: dict[int, str]
    mask: Mask | None


class SourceFiles:
    """A line's number means something only within one text, so two builds have a file each."""

    def __init__(self, runs: Iterable[StoredRun]) -> None:
        self._files: list[_File] = []
        self._numbers: dict[Hashable, int] = {}
        self._of_tables: dict[StackTable, tuple[StoredRun, ShippedSource, Mask | None]] = {}
        for run in {id(run): run for run in runs}.values():
            tables = {run.stacks, *(one.profile.table for one in profiles_in(run.executions))}
            self._of_tables |= dict.fromkeys(tables, (run, ShippedSource(run), _mask(run)))

    def may_vary(self, table: StackTable) -> bool:
        """Whether a path may mean another file in each variant."""
        files = {frame.file for frame in table.frames if frame.file and not frame.build_id}
        return any(map(self._of_tables[table][1].has_namesakes, files))

    def number(self, frame: Frame, where: Where) -> int:
        run, shipped, mask = self._of_tables[where.table]
        text, name = shipped.of(frame, where.app), frame.file or ""
        whose = [where.app, where.variant] if shipped.has_namesakes(name) else []
        version = " · ".join(filter(None, [*whose, run.id]))
        version = f"build {frame.build_id[:12]}" if frame.build_id else version
        key = (text.name, text.digest) if text else (name, frame.build_id or version)
        if key not in self._numbers:
            self._numbers[key] = len(self._files)
            lines = run.sources.get((frame.build_id, name), {})
            if text:
                name, lines = text.name, dict(enumerate(text.lines, 1))
            only_starts = bool(JIT_MAP.search(frame.module or ""))
            self._files.append(_File(name, version, only_starts, lines, mask))
        return self._numbers[key]

    def packed(self, hottest: Iterable[tuple[int, int]]) -> str:
        """With the text around these files' lines, for as long as there is room."""
        texts, room = [dict[int, str]() for _ in self._files], MOST_LINES
        for number, line in hottest:
            file, own = self._files[number], texts[number]
            for near in range(line - CONTEXT, line + CONTEXT + 1):
                if file.mask and near not in own and (text := file.lines.get(near)) is not None:
                    text = _masked(text[:_LONGEST_MASKED], file.name, file.mask).rstrip()
                    own[near] = printable(text[:LONGEST_LINE]) + "…" * (len(text) > LONGEST_LINE)
                    room -= 1
            if room <= 0:
                break
        described = [
            {
                "name": printable(file.name),
                "version": printable(file.version),
                "only_starts": file.only_starts,
                "text": own,
            }
            for file, own in zip(self._files, texts, strict=True)
        ]
        return pack(array("B", json.dumps(described, separators=(",", ":")).encode()))


def _masked(line: str, file: str, mask: Mask) -> str:
    """By the rules for a kept file. Those for output would hide `key=len` too."""
    if mask.prints and mask.held_in(line.encode(errors="replace")):
        line = mask.text(line)
    return secrecy.blanked(line, list(spans_in_file(line, file)))


def _mask(run: StoredRun) -> Mask | None:
    """Without it no source is shown."""
    try:
        return Mask.read(run.folder)
    except UsageError:
        return None
