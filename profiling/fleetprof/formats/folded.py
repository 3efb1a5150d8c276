"""FlameGraph's folded text: `root;caller;leaf WEIGHT`."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from fleetprof.formats.lines import Lines, number
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Frame, Kind, Profile, StackTable
from fleetprof.model.readings import Note, Reading

# What one file may describe, so that a damaged one cannot fill the memory.
MOST_STACKS = 2_000_000
MOST_TEXT_BYTES = 2 << 30


def marked_frame(text: str) -> Frame:
    """FlameGraph marks the kernel's frames with `_[k]`, and a JIT's with `_[j]`."""
    if text.endswith(("_[k]", "_[j]")):
        return Frame(text[:-4], kernel=text.endswith("_[k]"))
    return Frame(text)


def read_folded(
    path: Path,
    seconds_per_weight: float | None = None,
    table: StackTable | None = None,
    *,
    event: str = "samples",
    frame_of: Callable[[str], Frame] = marked_frame,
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
        table = StackTable() if table is None else table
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


def folded(table: StackTable, stacks: IntArray) -> Iterator[str]:
    """Each stack as `root;caller;leaf`."""

    class Names(dict[int, str]):
        def __missing__(self, frame: int) -> str:
            return self.setdefault(frame, table.frames[frame].function.replace(";", ":"))

    name = Names().__getitem__
    return (";".join(map(name, path)) for path in table.paths(stacks))


def write_folded(path: Path, weights: Mapping[str, float] | Iterable[tuple[str, float]]) -> None:
    """Write stacks as FlameGraph's tools do: sorted, each once, whole weights without a point."""
    summed: dict[str, float] = {}
    for name, weight in weights.items() if isinstance(weights, Mapping) else weights:
        summed[name] = summed.get(name, 0) + weight
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        for name in sorted(summed):
            # flamegraph.pl reads no exponents.
            amount = f"{summed[name]:.9f}".rstrip("0").rstrip(".")
            one_line = name.replace("\n", " ").replace("\r", " ")
            file.write(f"{one_line} {amount}\n")
