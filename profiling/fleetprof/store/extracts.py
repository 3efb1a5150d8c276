"""Files cut from a run's raw ones: each window's share, folded stacks, and resctrl's tables."""

import contextlib
import csv
import io
import os
import secrets
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import groupby, pairwise
from pathlib import Path

from fleetprof.formats.folded import folded, write_folded
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profiles import Span, StackTable, evened
from fleetprof.model.readings import Series, Unfolded
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.store.masks import Mask
from fleetprof.store.table_rows import WindowIndex
from fleetprof.text import spreadsheet_safe

_PIECE = 1 << 20


def write_extracts(run: StoredRun) -> None:
    windows = [window for window in run.windows if not window.is_round]
    index, mask = cache(partial(WindowIndex, windows)), Mask.read(run.folder)
    for execution in run.executions:
        for capture in execution.captures:
            for name, rows in capture.reading.sheets.items():
                _write(f"{execution.folder}/{name}", [_csv(rows)])
            for file in capture.reading.unfolded:
                _fold(file, run.stacks)
        has_files = run.hosts[execution.host].complete
        if windows and execution.task is None and execution.start and has_files:
            own = index(execution.host).meeting(execution.start, execution.end or float("inf"))
            _write_windows(run, execution, own, mask)


def _fold(file: Unfolded, table: StackTable) -> None:
    """A file that has the name already may be the app's own, and so it stays."""
    if os.path.lexists(path := f"{file.stem}.folded"):
        return
    # It appears whole or not at all, since it stands in for a `.stacks` file that is damaged.
    part = f"{path}.{secrets.token_hex(8)}.part"
    try:
        _write(part, (), os.stat(f"{file.stem}.stacks").st_mode & 0o666 | 0o200)
        _write_stacks(Path(part), table, file.stack, file.samples)
        os.rename(part, path)
    except BaseException:
        Path(part).unlink(missing_ok=True)
        raise


def _write_windows(run: StoredRun, execution: Execution, windows: list[Window], mask: Mask) -> None:
    """There may be tens of thousands, so what they have in common is worked out once."""
    top = str(execution.folder)
    id = str(execution.folder.relative_to(run.folder / "hosts" / execution.host))
    readings = {one.collector: one.reading for one in execution.captures if one.window is None}
    sheets = {name: _Sheet(one.series) for name, one in readings.items() if one.series}
    outputs = {
        name: os.stat(f"{top}/{name}") if os.path.exists(f"{top}/{name}") else None
        for name in ("stdout", "stderr")
    }
    for window in windows:
        folder, span = f"{top}/{window.id}", window.span(execution.host)
        try:
            os.makedirs(folder, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            text = f"window {window.id} has no folder: a fetched file has its name. Rename either."
            run.warnings += [text] if text not in run.warnings else []
            continue
        for name, reading in readings.items():
            # The first event, as in the folded file of the whole execution.
            if reading.profiles and len(reading.profiles[0].time):
                part = reading.profiles[0].within(span)
                are_samples = len(part.samples) > 0
                counts = (
                    evened(part.samples, part.weight, part.period) if are_samples else part.weight
                )
                _write_stacks(
                    Path(folder, f"{name}.folded"), part.table, part.stack, counts, are_samples
                )
        for name, sheet in sheets.items():
            _write(f"{folder}/{name}.csv", [_csv(sheet.within(span))])
        sizes = window.output.get((execution.host, id), ())
        for (name, status), (first, last) in zip(outputs.items(), sizes, strict=False):
            if status:
                pieces = _pieces(f"{top}/{name}", first, status.st_size if last is None else last)
                _write(f"{folder}/{name}", mask.stream(pieces), status.st_mode & 0o666)


class _Sheet:
    """A capture's series, to be cut by the middles of their intervals."""

    def __init__(self, all_series: list[Series]) -> None:
        self._groups = []
        for (start, times), alike in groupby(all_series, lambda one: (one.start, one.times)):
            middles = [(begins + ends) / 2 for begins, ends in pairwise([start or 0, *times])]
            named = [(spreadsheet_safe(s.name), s.values, spreadsheet_safe(s.unit)) for s in alike]
            self._groups.append((middles, times, named))

    def within(self, span: Span) -> list[tuple[object, ...]]:
        found: list[tuple[object, ...]] = [("time", "metric", "value", "unit")]
        for middles, times, named in self._groups:
            rows = range(bisect_left(middles, span[0]), bisect_left(middles, span[1]))
            stamps = [(row, f"{times[row]:.6f}") for row in rows]
            for name, values, unit in named:
                found += [(stamp, name, values[row], unit) for row, stamp in stamps]
        return found


def _write_stacks(
    path: Path,
    table: StackTable,
    rows: IntArray,
    counts: "IntArray | FloatArray",
    are_samples: bool = True,
) -> None:
    stacks, places = np.unique(table.by_function()[rows], return_inverse=True)
    exact = np.bincount(places, counts)
    sums = (exact.round() if are_samples else exact).tolist()
    write_folded(path, zip(folded(table, stacks), sums, strict=True))


def _pieces(path: str, start: int, end: int) -> Iterator[bytes]:
    if start < end:
        with open(path, "rb") as file:
            file.seek(start)
            while data := file.read(min(_PIECE, end - file.tell())):
                yield data


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def _write(path: str, pieces: Iterable[bytes], mode: int = 0o666) -> None:
    # A new file takes the mode, and ext4 waits for the disk when an old one is overwritten.
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    with open(path, "xb", opener=partial(os.open, mode=mode)) as file:
        file.writelines(pieces)
