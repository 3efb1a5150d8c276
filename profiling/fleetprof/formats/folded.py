"""Folded stacks, as FlameGraph's tools and py-spy write them: `root;caller;leaf WEIGHT`."""

import re
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fleetprof.formats.lines import Lines, number
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Frame, Kind, Profile, StackTable
from fleetprof.model.readings import Note, Reading

# What one file may describe, so that a damaged one cannot fill the memory.
MOST_STACKS = 2_000_000
MOST_TEXT_BYTES = 2 << 30
_MOST_PY_SPY_BYTES = 256 << 20
# py-spy's root frames are command lines, which may hold anything, even line breaks.
_PROCESSES = re.compile(rb'^(process \d+:"[^\0]{0,131072}?"(;|(?= \d+$)))+', re.MULTILINE)
_PLACE = re.compile(r".*? \((.+?)(?::(\d{1,9}))?\)")


def _marked_frame(text: str) -> Frame:
    """FlameGraph marks the kernel's frames with `_[k]`, and a JIT's with `_[j]`."""
    if text.endswith(("_[k]", "_[j]")):
        return Frame(text[:-4], kernel=text.endswith("_[k]"))
    return Frame(text)


def read_folded(
    path: Path,
    table: StackTable,
    seconds_per_weight: float | None = None,
    event: str = "samples",
    frame_of: Callable[[str], Frame] = _marked_frame,
) -> Reading:
    """With `seconds_per_weight`, the weights count samples of CPU time; else they have no unit."""
    lines = Lines(path)
    weights: dict[str, float] = {}
    room = MOST_TEXT_BYTES
    for line in lines:
        parts = line.strip().rsplit(None, 1)
        weight = number(parts[-1], decimal_comma=False)
        # py-spy writes a bare count for the samples in which no Python code ran.
        stack = parts[0] if len(parts) == 2 else "[unknown]" if line.startswith(" ") else None
        if stack is None or weight is None or not 0 <= weight < 1e30:
            if not line.startswith("#"):
                lines.reject()
            continue
        if stack not in weights:
            room -= len(stack)
            if room < 0 or len(weights) >= MOST_STACKS:
                stack = "[truncated]"
        weights[stack] = weights.get(stack, 0) + weight
    reading = Reading()
    if any(weights.values()):
        stacks, places = np.unique(_add(weights, table, frame_of), return_inverse=True)
        sums = np.bincount(places, list(weights.values())).astype(float)
        are_counts = seconds_per_weight and (sums % 1 == 0).all() and sums.max() < 2**32
        samples = sums.astype(np.uint32) if are_counts else np.empty(0, np.uint32)
        kind: Kind = "cpu" if seconds_per_weight else "other"
        columns = stacks, sums, np.empty(0), samples
        reading.profiles = [Profile(table, kind, event, "samples", seconds_per_weight, *columns)]
    if room < 0 or len(weights) > MOST_STACKS:
        reading.notes.append(Note(f"{path.name} has too many stacks: the last are [truncated]."))
    return lines.judge(reading)


def _add(stacks: Iterable[str], table: StackTable, frame_of: Callable[[str], Frame]) -> IntArray:
    texts: dict[str, int] = {}
    frames, lengths = array("i"), array("q")
    for stack in stacks:
        frames.extend([texts.setdefault(text, len(texts)) for text in stack.split(";")])
        lengths.append(stack.count(";") + 1)
    ids = table.add_frames(map(frame_of, texts))
    return table.add_paths(ids[np.asarray(frames)], np.asarray(lengths))


def read_py_spy(folder: Path, table: StackTable, seconds: float) -> Reading:
    raw = folder / "py-spy.folded"
    paths = [raw, *folder.glob("py-spy.*.folded")]
    with tempfile.TemporaryDirectory() as scratch:
        if raw.exists() and sum(path.stat().st_size for path in paths) <= _MOST_PY_SPY_BYTES:
            text, raw = b"".join(map(Path.read_bytes, paths)), Path(scratch, raw.name)
            # A pid in the root frame would keep equal stacks of different hosts apart.
            raw.write_bytes(_PROCESSES.sub(lambda match: b"python" + match[2], text))
        return read_folded(raw, table, seconds, event="py-spy", frame_of=_python_frame)


def _python_frame(text: str) -> Frame:
    """`work (app.py:12)` keeps its whole name: many files have a `run` or a `<module>`."""
    place = _PLACE.fullmatch(text)
    if place is None:
        return Frame(text)
    return Frame(text, file=place[1], line=int(place[2] or 0) or None)


def folded(table: StackTable, stacks: IntArray) -> Iterator[str]:
    """Each stack as `root;caller;leaf`."""
    for row, spans in table.paths_in_rows(stacks):
        known, used = np.empty(len(table.frames), object), np.flatnonzero(np.bincount(row))
        known[used] = [table.frames[frame].function.replace(";", ":") for frame in used.tolist()]
        names = known[row].tolist()
        yield from (";".join(names[start:end]) for start, end in spans)


def write_folded(path: Path, weights: Iterable[tuple[str, float]]) -> None:
    """Write stacks as FlameGraph's tools do: sorted, each once, whole weights without a point."""
    summed: dict[str, float] = {}
    for name, weight in weights:
        summed[name] = summed.get(name, 0) + weight
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        for name in sorted(summed):
            # flamegraph.pl reads no exponents.
            amount = f"{summed[name]:.9f}".rstrip("0").rstrip(".")
            one_line = name.replace("\n", " ").replace("\r", " ")
            file.write(f"{one_line} {amount}\n")
