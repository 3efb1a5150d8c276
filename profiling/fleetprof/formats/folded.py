"""Folded stacks, as FlameGraph's tools and py-spy write them: `root;caller;leaf WEIGHT`."""

import itertools
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from fleetprof.agent.stacks.table import DEEPEST_STACK, TRUNCATED
from fleetprof.formats.frame_marks import marked_frame
from fleetprof.formats.gathering import TOO_LARGE
from fleetprof.formats.lines import Lines, number
from fleetprof.formats.sizes import count_lines
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Frame, Kind, Profile, StackTable
from fleetprof.model.readings import Note, Reading
from fleetprof.text import count

# What one file may describe, so that a damaged one cannot fill the memory.
MOST_STACKS = 2_000_000
MOST_TEXT_BYTES = 2 << 30
_SECOND_WEIGHT = re.compile(r"\s\d+(\.\d+)?$")


class Stacks:
    """Weights by the text of their stacks. One that is too deep loses frames, and no weight."""

    def __init__(self) -> None:
        self.weights: dict[str, float] = {}
        self._deep = self._respelt = 0

    def add_line(self, line: str, lines: Lines) -> None:
        if line.startswith("# "):  # not `#<Class:Job>`, which is Ruby's
            return
        parts = line.strip().rsplit(None, 1)
        weight = number(parts[-1], decimal_comma=False)
        # py-spy writes a bare count for the samples in which no Python code ran.
        stack = parts[0] if len(parts) == 2 else "[unknown]" if line.startswith(" ") else None
        if stack is not None and weight is not None and 0 <= weight < 1e30:
            self.add(stack, weight)
        elif not line.startswith("#") or ";" in line:
            lines.reject()

    def add(self, stack: str, weight: float) -> str:
        """Returns the stack as it is kept."""
        if len(stack) > DEEPEST_STACK and stack.count(";") >= DEEPEST_STACK:
            stack = f"{stack.partition(';')[0]};{TRUNCATED};{stack.rpartition(';')[2]}"
            self._deep += 1
        self.weights[stack] = self.weights.get(stack, 0) + weight
        return stack

    def ids(self, table: StackTable, frame_of: Callable[[str], Frame]) -> IntArray:
        texts = defaultdict[str, int](itertools.count().__next__)
        frames, lengths = array("i"), array("q")
        for stack in self.weights:
            if ";-;" in stack:  # bcc's -d puts this between the user's frames and the kernel's
                user, _, kernel = stack.partition(";-;")
                stack = f"{user};{kernel.replace(';', '_[k];')}_[k]"
            frames.extend(map(texts.__getitem__, stack.split(";")))
            lengths.append(stack.count(";") + 1)
        records = list(map(frame_of, texts))
        spellings = Counter((frame.function, frame.kernel) for frame in records)
        self._respelt = sum(n > 1 for n in spellings.values())
        return table.add_paths(table.add_frames(records)[np.asarray(frames)], np.asarray(lengths))

    def notes(self, name: str) -> Iterator[Note]:
        if self._deep:
            some = f"{count(self._deep, 'stack')} of over {DEEPEST_STACK:,} frames"
            yield Note(f"{name} has {some}, of which only the root and the leaf are kept.")
        if self._respelt:
            some = count(self._respelt, "function")
            yield Note(f"{name} has {some} under several marks, lines or offsets; each is summed.")


def refusal(*paths: Path) -> Reading | None:
    """For files that are together past a limit."""
    present = [path for path in paths if path.is_file()]
    size = sum(path.stat().st_size for path in present)
    if size <= MOST_TEXT_BYTES and sum(count_lines(p, MOST_STACKS) for p in present) <= MOST_STACKS:
        return None
    most = f"{MOST_STACKS:,} lines and {MOST_TEXT_BYTES >> 30} GiB"
    problem = f"{paths[0].name} is too large: the most is {most}"
    return Reading("damaged", [Note(problem, "split it, or record for less time.", TOO_LARGE)])


def read_folded(
    path: Path,
    table: StackTable,
    seconds_per_weight: float | None = None,
    frame_of: Callable[[str], Frame] = marked_frame,
) -> Reading:
    """With `seconds_per_weight`, the weights count samples of CPU time; else they have no unit."""
    if refused := refusal(path):
        return refused
    lines, found = Lines(path), Stacks()
    for line in lines:
        found.add_line(line, lines)
    reading, weights = Reading(), found.weights
    if len(weights) > 1 and all(_SECOND_WEIGHT.search(stack[-40:]) for stack in weights):
        problem = f"{path.name} has two weights on each line, as difffolded.pl writes"
        return Reading("damaged", [Note(problem, "import the two profiles that it was made from.")])
    if any(weights.values()):
        stacks, places = np.unique(found.ids(table, frame_of), return_inverse=True)
        sums = np.bincount(places, list(weights.values())).astype(float)
        are_counts = seconds_per_weight and (sums % 1 == 0).all() and sums.max() < 2**32
        samples = sums.astype(np.uint32) if are_counts else np.empty(0, np.uint32)
        kind: Kind = "cpu" if seconds_per_weight else "other"
        columns = stacks, sums, np.empty(0), samples
        reading.profiles = [
            Profile(table, kind, "samples", "samples", seconds_per_weight, *columns)
        ]
    reading.notes += found.notes(path.name)
    return lines.judge(reading)


def folded(table: StackTable, stacks: IntArray, qualified: bool = False) -> Iterator[str]:
    """Each stack as `root;caller;leaf`."""
    name_of = attrgetter("function" if qualified else "plain_name")
    for row, spans in table.paths_in_rows(stacks):
        if len(row) < len(table.frames):  # one small profile of a large run
            names = [name_of(table.frames[frame]).replace(";", ":") for frame in row.tolist()]
        else:
            known, used = np.empty(len(table.frames), object), np.flatnonzero(np.bincount(row))
            known[used] = [name_of(table.frames[one]).replace(";", ":") for one in used.tolist()]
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
