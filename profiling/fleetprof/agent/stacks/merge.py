"""Merging a recording's slices: into one while it goes on, and into a `.stacks` file at last."""

import os
from array import array
from collections import Counter
from collections.abc import Sequence

from fleetprof.agent import files
from fleetprof.agent.jit import leftovers
from fleetprof.agent.stacks import questions, slices
from fleetprof.agent.stacks.jit_frames import JitFrames
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import ID_BYTES, SAMPLE_BITS, Table, packed
from fleetprof.protocol import SLICES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fleetprof.agent.stacks.table import Frame

_SUMMED = (
    "lost",
    "unreadable",
    "too_deep",
    "too_long",
    "broken",
    "elsewhere",
    "on_cpu",
    "damaged_slices",
)
_MOST_NAMED = 20  # files that gave no names


def compact(stem: str, edges: Sequence[float], limit_bytes: int, is_over: bool) -> None:
    """Until it `is_over`, the last slice stays apart: a window's edge in it may be yet to come."""
    paths = slices.current(stem + SLICES)[: None if is_over else -1]
    if paths:
        merger, merged = _Merger(paths, edges, limit_bytes, False), Slice()
        merger.table.copy_to(merged)
        merged.facts = dict(merger.facts, bucket_seconds=merger.table.width)
        merged.facts.update(merger.table.limits(merger.facts))
        merged.facts["jit_maps"] = merger.jit.for_later(0 if is_over else limit_bytes // 2)
        merged.write(stem + SLICES, os.path.basename(paths[-1]).partition(".")[0] + slices.MERGED)
        slices.drop_superseded(stem + SLICES)


def finish(stem: str, edges: Sequence[float], limit_bytes: int) -> None:
    """It may be done again after it was cut short."""
    try:
        if not files.size(stem + ".stacks"):
            asked, paths = questions.asked(stem), slices.current(stem + SLICES)
            wanted = [one for some in asked.values() for one in some]
            merger = _Merger(paths, edges, limit_bytes, True, asked=wanted)
            for path, some in asked.items():
                questions.answer(path, merger.jit.answers(some))
            merger.write(stem)
    finally:
        leftovers.remove_all(stem + SLICES)
    files.remove(stem + SLICES)


def salvage(folder: str, stem: str, limit_bytes: int) -> None:
    """Away from the host, which had no room to do it. Its /tmp is not at hand."""
    _Merger(slices.current(folder), (), limit_bytes, True, is_on_host=False).write(stem)


class _Merger:
    def __init__(
        self,
        paths: list[str],
        edges: Sequence[float],
        limit_bytes: int,
        is_final: bool,
        is_on_host: bool = True,
        asked: "Sequence[questions.Question]" = (),
    ) -> None:
        self.table = Table(edges, limit_bytes)
        self.facts: dict[str, Any] = {
            **dict.fromkeys(_SUMMED, 0),
            **{"events": [], "dropped_events": {}, "unnamed_files": {}},
            **{"frequency": None, "has_times": True, "cut_short": False, "unfinished": None},
            "at_size_limit": False,
        }
        self._ids: dict[Frame, bytes] = {}
        self.jit = JitFrames(map(Slice.read, paths), is_final, is_on_host, asked)
        for read in map(Slice.read, paths):
            if read:
                self._add(self.jit.named(read))
            else:
                self.facts["damaged_slices"] += 1
        if self.jit.jvm_trouble() is not None:
            self.facts["jvm_trouble"] = self.jit.jvm_trouble()

    def write(self, stem: str) -> None:
        self.table.write_stacks(stem, dict(self.facts, raw_symbols=True))

    def _add(self, one: Slice) -> None:
        table, events = self.table, self._add_facts(one.facts)
        if len(self._ids) > 100_000:
            self._ids.clear()
        stacks, ids = list(one.stacks), [self._ids.get(frame) for frame in one.frames]
        numbers = [0] * len(stacks)
        # Where the table fills up, the most frequent are those that keep their callers.
        for number, _ in Counter(one.stack).most_common():
            path = array("I", stacks[number])[1:]
            try:
                frames = b"".join(map(ids.__getitem__, path))  # type: ignore[arg-type]
            except TypeError:  # some are new
                is_cut = table.is_full() and len(path) > 2
                for frame in (path[0], path[-1]) if is_cut else path:
                    ids[frame] = ids[frame] or self._id_of(one.frames[frame])
                frames = b"".join([ids[frame] or table.cut for frame in path])
            numbers[number] = table.number(events[stacks[number][:ID_BYTES]] + frames)
        first, start, end = 0.0, 0.0, 0.0
        tallies: dict[int, int] = {}
        owners, rows = (
            list(one.owners),
            zip(one.time, one.stack, one.owner, one.samples, one.weight),
        )
        for time, stack, owner, samples, weight in rows:
            if not start <= time < end:
                if tallies:
                    table.add(first, tallies)
                first, (start, end), tallies = time, table.span(time), {}
            key = table.owners[owners[owner]] | numbers[stack]
            tallies[key] = tallies.get(key, 0) + (weight << SAMPLE_BITS | samples)
        if tallies:
            table.add(first, tallies)

    def _add_facts(self, more: dict[str, "Any"]) -> dict[bytes, bytes]:
        """Returns the ids here of the slice's events."""
        facts, events = self.facts, self.facts["events"]
        for key, value in more.items():
            if key in _SUMMED:
                facts[key] += value
            elif key == "dropped_events":
                facts[key].update({name: n + facts[key].get(name, 0) for name, n in value.items()})
            elif key == "unnamed_files":
                facts[key] = dict([*facts[key].items(), *value.items()][:_MOST_NAMED])
            elif key == "lowest_frequency":
                facts[key] = min(value, facts.get(key, value))
            elif key == "bucket_seconds":
                self.table.width = max(value, self.table.width)
            elif key not in ("events", "jit_maps") and (value or key not in facts):
                facts[key] = value
        events += [event for event in more["events"] if event not in events]
        return {packed(n): packed(events.index(event)) for n, event in enumerate(more["events"])}

    def _id_of(self, frame: "Frame") -> bytes:
        found = self._ids[frame] = self.table.id_of(frame)
        return found
