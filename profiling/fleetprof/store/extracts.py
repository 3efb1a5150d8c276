"""Files cut from a run's raw ones: each window's share, and resctrl's tables."""

import csv
from collections.abc import Iterable
from pathlib import Path

from fleetprof.formats.folded import folded, write_folded
from fleetprof.model.arrays import np
from fleetprof.model.run import Capture, Execution, StoredRun, Window
from fleetprof.text import spreadsheet_safe

_PIECE = 1 << 20


def write_extracts(run: StoredRun) -> None:
    windows = [window for window in run.windows if not window.is_round]
    for execution in run.executions:
        for capture in execution.captures:
            for name, (header, *rows) in capture.reading.sheets.items():
                _write_csv(execution.folder / name, header, rows)
        if windows and execution.task is None and run.hosts[execution.host].complete:
            for window in windows:
                start, end = window.span(execution.host)
                if execution.start and execution.start < end and (execution.end or end) > start:
                    _write_window(run, execution, window)


def _write_window(run: StoredRun, execution: Execution, window: Window) -> None:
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
            end = path.stat().st_size if last is None else last
            with path.open("rb") as source, (folder / name).open("wb") as target:
                source.seek(first)
                while data := source.read(max(0, min(_PIECE, end - source.tell()))):
                    target.write(data)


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
        rows = (
            (f"{time:.6f}", spreadsheet_safe(one.name), value, spreadsheet_safe(one.unit))
            for one in reading.series
            for begins, time, value in zip(
                [one.start or 0, *one.times], one.times, one.values, strict=False
            )
            if span[0] <= (begins + time) / 2 < span[1]
        )
        _write_csv(folder / f"{capture.collector}.csv", ("time", "metric", "value", "unit"), rows)


def _write_csv(path: Path, header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
