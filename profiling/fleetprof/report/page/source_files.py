"""The source files that the page's lines are in, and as much of their text as it shows."""

import json
from array import array
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from fleetprof import secrecy
from fleetprof.errors import UsageError
from fleetprof.model.profiles import Frame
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
# V8's map has the line at which a function begins, and none of a sample.
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")


class _File(NamedTuple):
    name: str
    version: str  # what tells it from another of that name
    text_of: Callable[[int], str | None]
    mask: Mask | None


class SourceFiles:
    """A line's number means something only within one text, so two builds have a file each."""

    def __init__(self) -> None:
        self._files: list[_File] = []
        self._numbers: dict[Hashable, int] = {}
        self._of_runs: dict[int, tuple[ShippedSource, Mask | None]] = {}

    def number(self, frame: Frame, run: StoredRun, app: str | None) -> int:
        if id(run) not in self._of_runs:
            self._of_runs[id(run)] = ShippedSource(run), _mask(run)
        shipped, mask = self._of_runs[id(run)]
        text, name = shipped.of(frame, app), frame.file or ""
        key = (text.name, text.digest) if text else (name, frame.build_id or run.id)
        if key not in self._numbers:
            self._numbers[key] = len(self._files)
            if text:
                file = _File(
                    text.name, f"{app}, {run.id}", dict(enumerate(text.lines, 1)).get, mask
                )
            else:
                version = f"build {frame.build_id[:12]}" if frame.build_id else run.id
                file = _File(name, version, run.sources.get((frame.build_id, name), {}).get, mask)
            self._files.append(file)
        return self._numbers[key]

    def packed(self, hottest: Iterable[tuple[int, int]]) -> str:
        """With the text around these files' lines, for as long as there is room."""
        texts, room = [dict[int, str]() for _ in self._files], MOST_LINES
        for number, line in hottest:
            file, own = self._files[number], texts[number]
            for near in range(line - CONTEXT, line + CONTEXT + 1):
                if file.mask and near not in own and (text := file.text_of(near)) is not None:
                    text = _masked(text[:_LONGEST_MASKED], file.name, file.mask).rstrip()
                    own[near] = printable(text[:LONGEST_LINE]) + "…" * (len(text) > LONGEST_LINE)
                    room -= 1
            if room <= 0:
                break
        described = [
            {
                "name": printable(file.name),
                "version": printable(file.version),
                "only_starts": file.name.endswith(_JAVASCRIPT) or file.name.startswith("node:"),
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
