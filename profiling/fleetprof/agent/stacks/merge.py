"""Merging a recording's slices: into one while it goes on, and into a `.stacks` file at last."""

import os
from array import array
from collections import Counter
from collections.abc import Callable, Sequence

from fleetprof.agent import files
from fleetprof.agent.stacks import slices
from fleetprof.agent.stacks.frames import names_in
from fleetprof.agent.stacks.jit_maps import jit_symbols, remove
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import ID_BYTES, SAMPLE_BITS, Table, packed
from fleetprof.protocol import SLICES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fleetprof.agent.stacks.jit_maps import Place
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
        merger, merged = _Merger(paths, edges, limit_bytes, jit_symbols, False), Slice()
        merger.table.copy_to(merged)
        merged.facts = dict(merger.facts, bucket_seconds=merger.table.width)
        merged.facts.update(merger.table.limits(merger.facts))
        merged.write(stem + SLICES, os.path.basename(paths[-1]).partition(".")[0] + slices.MERGED)
        slices.drop_superseded(stem + SLICES)


def finish(stem: str, edges: Sequence[float], limit_bytes: int, removes_maps: bool) -> None:
    """It may be done again after it was cut short."""
    if not files.size(stem + ".stacks"):
        merger = _Merger(slices.current(stem + SLICES), edges, limit_bytes, jit_symbols, True)
        merger.write(stem)
        for place in merger.facts["jit_maps"].values() if removes_maps else ():
            remove(place)
    files.remove(stem + SLICES)


def salvage(folder: str, stem: str, limit_bytes: int) -> None:
    """Away from the host, which had no room to do it. Its JIT maps are not at hand."""
    _Merger(slices.current(folder), (), limit_bytes, lambda *_: {}, True).write(stem)


class _Merger:
    def __init__(
        self,
        paths: list[str],
        edges: Sequence[float],
        limit_bytes: int,
        look_up: Callable[["Place", set[int]], dict[int, str]],
        is_final: bool,
    ) -> None:
        self.table, self._is_final = Table(edges, limit_bytes), is_final
        self.facts: dict[str, Any] = {
            **dict.fromkeys(_SUMMED, 0),
            **{"events": [], "dropped_events": {}, "unnamed_files": {}, "jit_maps": {}},
            **{"frequency": None, "has_times": True, "cut_short": False, "unfinished": None},
            "at_size_limit": False,
        }
        self._ids: dict[Frame, bytes] = {}
        wanted: dict[str, set[int]] = {}
        places = self.facts["jit_maps"]
        for one in filter(None, map(Slice.read, paths)):
            places.update(one.facts.get("jit_maps", ()))
            for function, binary, *_, address in one.frames:
                if not function:
                    wanted.setdefault(binary, set()).add(address or 0)
        self._jit = {name: look_up(places[name], wanted[name]) for name in places.keys() & wanted}
        for read in map(Slice.read, paths):
            if read:
                self._add(read)
            else:
                self.facts["damaged_slices"] += 1

    def write(self, stem: str) -> None:
        facts = {key: value for key, value in self.facts.items() if key != "jit_maps"}
        self.table.write_stacks(stem, dict(facts, raw_symbols=True))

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
                    ids[frame] = ids[frame] or self._named(one.frames[frame])
                frames = b"".join([ids[frame] or table.cut for frame in path])
            numbers[number] = table.number(events[stacks[number][:ID_BYTES]] + frames)
        first, start, end = 0.0, 0.0, 0.0
        tallies: dict[int, int] = {}
        for time, stack, samples, weight in zip(one.time, one.stack, one.samples, one.weight):
            if not start <= time < end:
                if tallies:
                    table.add(first, tallies)
                first, (start, end), tallies = time, table.span(time), {}
            stack = numbers[stack]
            tallies[stack] = tallies.get(stack, 0) + (weight << SAMPLE_BITS | samples)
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

    def _named(self, frame: "Frame") -> bytes:
        """The ids of the frames that it stands for."""
        function, binary, *_, address = frame
        symbol = None if function else self._jit.get(binary, {}).get(address or 0)
        if function or not (symbol or self._is_final):
            ids = self.table.id_of(frame)
        else:
            names = names_in(symbol or "", binary)[::-1]
            ids = b"".join([self.table.frame(name, binary) for name in names])
        self._ids[frame] = ids
        return ids
