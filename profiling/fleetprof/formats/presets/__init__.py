"""The metrics that well-known load tools print, for `metrics: wrk` and its like."""

import re
from collections.abc import Callable
from pathlib import Path

from fleetprof.formats.presets import fio, iperf3, pgbench, redis_benchmark, wrk
from fleetprof.formats.presets.figures import ERRORS, Figures
from fleetprof.model.readings import Note
from fleetprof.text import as_text, uncoloured

PRESETS: dict[str, Callable[[str], Figures]] = {
    "wrk": wrk.read,
    "pgbench": pgbench.read,
    "redis-benchmark": redis_benchmark.read,
    "fio": fio.read,
    "iperf3": iperf3.read,
}
LONGEST_OUTPUT = 128 << 20


def read_preset(name: str, folder: Path, stamp: str | None = None) -> Figures:
    """From the folder's `stdout` and `stderr`. `stamp` matches what was put before each line."""
    streams = []
    try:
        for path in filter(Path.is_file, (folder / "stdout", folder / "stderr")):
            if path.stat().st_size > LONGEST_OUTPUT:
                return _unread(name, f"{path.name} is over {LONGEST_OUTPUT >> 20} MiB")
            with as_text(path.open("rb"), "replace") as file:
                streams.append(file.read())
    except OSError as error:
        return _unread(name, f"the output cannot be read ({error.strerror})")
    text = uncoloured("\n".join(streams))
    return read_text(name, re.sub(stamp, "", text) if stamp else text)


def read_text(name: str, text: str) -> Figures:
    try:
        figures = PRESETS[name](text)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        # Each reader takes its tool's layout for granted, and the text may be anything.
        return _unread(name, f"the output is not laid out as {name}'s")
    if not figures.values:
        unread = _unread(name, f"stdout and stderr hold no final report of {name} that it knows")
        unread.series = figures.series
        return unread
    figures.values.setdefault(ERRORS, None)
    return figures


def _unread(name: str, why: str) -> Figures:
    note = Note(f"the {name} preset has no metrics, and cannot see errors: {why}. See `logs`.")
    return Figures({ERRORS: None}, notes=[note])


__all__ = ["PRESETS", "Figures", "read_preset", "read_text"]
