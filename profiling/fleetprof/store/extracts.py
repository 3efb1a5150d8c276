"""Files cut from a run's raw ones: each window's share, and resctrl's tables."""

import csv
import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path

from fleetprof.formats.folded import folded, write_folded
from fleetprof.model.arrays import np
from fleetprof.model.readings import Series
from fleetprof.model.run import Capture, Execution, StoredRun, Window
from fleetprof.store.masks import Mask
from fleetprof.store.table_rows import WindowIndex
from fleetprof.text import spreadsheet_safe

_PIECE = 1 << 20
_safe = lru_cache(4096)(spreadsheet_safe)


def write_extracts(run: StoredRun) -> None:
    windows = [window for window in run.windows if not window.is_round]
    index, mask = cache(partial(WindowIndex, windows)), Mask.read(run.folder)
    for execution in run.executions:
        for capture in execution.captures:
            for name, (header, *rows) in capture.reading.sheets.items():
                _write_csv(execution.folder / name, header, rows)
        if windows and execution.task is None and run.hosts[execution.host].complete:
            start, end = execution.start, execution.end or float("inf")
            for window in index(execution.host).meeting(start, end) if start else ():
                _write_window(run, execution, window, mask)


def _write_window(run: StoredRun, execution: Execution, window: Window, mask: Mask) -> None:
    folder = execution.folder / window.id
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        text = f"window {window.id} has no folder: a fetched file has its name. Rename either."
        run.warnings += [text] if text not in run.warnings else []
        return
    for capture in execution.captures:
        if capture.window is None:
            _write_capture(folder, capture, window.span(execution.host))
    id = str(execution.folder.relative_to(run.folder / "hosts" / execution.host))
    spans = window.output.get((execution.host, id), ())
    for name, (first, last) in zip(("stdout", "stderr"), spans, strict=False):
        if (path := execution.folder / name).exists():
            status = path.stat()
            (folder / name).unlink(missing_ok=True)
            opener = partial(os.open, mode=status.st_mode & 0o666 | 0o200)
            with open(folder / name, "wb", opener=opener) as target:
                pieces = _pieces(path, first, status.st_size if last is None else last)
                target.writelines(mask.stream(pieces))


def _pieces(path: Path, start: int, end: int) -> Iterator[bytes]:
    if start < end:
        with path.open("rb") as file:
            file.seek(start)
            while data := file.read(min(_PIECE, end - file.tell())):
                yield data


def _write_capture(folder: Path, capture: Capture, span: tuple[float, float]) -> None:
    reading = capture.reading
    # The first event, as in the file that the host folded for the whole execution.
    if reading.profiles and len(reading.profiles[0].time):
        part = reading.profiles[0].within(span)
        stacks, places = np.unique(part.stack, return_inverse=True)
        sums = np.bincount(places, part.samples if len(part.samples) else part.weight).tolist()
        lines = zip(folded(part.table, stacks), sums, strict=True)
        write_folded(folder / f"{capture.collector}.folded", lines)
    if reading.series:
        rows = (row for series in reading.series for row in _rows_within(series, *span))
        _write_csv(folder / f"{capture.collector}.csv", ("time", "metric", "value", "unit"), rows)


def _rows_within(series: Series, start: float, end: float) -> Iterator[tuple[object, ...]]:
    """Those whose intervals have their middle there."""
    times, name, unit = series.times, _safe(series.name), _safe(series.unit)
    for row in range(bisect_left(times, start), min(len(times), bisect_left(times, end) + 1)):
        begins = times[row - 1] if row else series.start or 0
        if start <= (begins + times[row]) / 2 < end:
            yield f"{times[row]:.6f}", name, series.values[row], unit


def _write_csv(path: Path, header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    path.unlink(missing_ok=True)  # ext4 waits for the disk when a file is overwritten
    with path.open("w", newline="", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
