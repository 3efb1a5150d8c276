"""From the addresses in a `.stacks` file to frames, with the names that debug files gave them."""

from itertools import pairwise
from types import NoneType
from typing import NamedTuple

from fleetprof.formats.stack_frames import demangled
from fleetprof.formats.stack_notes import Header
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.names import Chain, Names, Sampled
from fleetprof.model.profiles import Frame, StackTable


class Sites(NamedTuple):
    """What the nodes of a file's call tree refer to."""

    frame: IntArray  # a place among the header's frames
    address: IntArray  # -1: none was kept

    @classmethod
    def of(cls, header: Header, count: int) -> "Sites":
        if "sites" not in header:
            return cls(np.arange(count), np.full(count, -1))
        frames, addresses = header["sites"]["frame"], header["sites"]["address"]
        if not set(map(type, addresses)) <= {int, NoneType} or len(frames) != len(addresses):
            raise TypeError("sites")
        known = [-1 if address is None else address for address in addresses]
        return cls(np.arange(count)[frames], np.array(known, np.int64))


def note_sampled(names: Names, sites: Sites, frames: list[Frame], samples: IntArray) -> None:
    """`samples` are those that end at each site."""
    binaries = {one.build_id: one.module for one in frames if one.build_id and one.module}
    numbers: dict[str | None, int] = {build_id: n for n, build_id in enumerate(binaries)}
    binary_of = np.array([numbers.get(one.build_id, -1) for one in frames], int)[sites.frame]
    addresses = _looked_up(sites, frames)
    for number, (build_id, module) in enumerate(binaries.items()):
        if (its := (binary_of == number) & (addresses >= 0)).any():
            sampled = names.sampled.setdefault(build_id, Sampled(module))
            sampled.parts.append(addresses[its])
            sampled.samples += int(samples[its].sum())


def _looked_up(sites: Sites, frames: list[Frame]) -> IntArray:
    """Where an address was not kept, its function's start still gives that a name."""
    starts = [-1 if one.file or one.offset is None else one.offset for one in frames]
    return np.where(sites.address < 0, np.array(starts, np.int64)[sites.frame], sites.address)


def add_tree(
    table: StackTable,
    tree: tuple[IntArray, IntArray],
    sites: Sites,
    frames: list[Frame],
    names: Names,
) -> IntArray:
    """The id of the stack that ends at each node. `tree` has the nodes' sites and depths."""
    nodes, depths = tree
    if not any(one.build_id in names.described for one in frames):
        return table.add_outline(table.add_frames(frames)[sites.frame[nodes]], depths)
    ids, ends = _expanded(table, sites, frames, names)
    counts = np.diff(ends, prepend=0)[nodes]
    # Each node becomes a row of them, which goes on below the last of its caller's.
    lasts = counts.cumsum() - 1
    to_last = np.repeat(lasts, counts) - np.arange(counts.sum())
    new_frames = ids[np.repeat(ends[nodes] - 1, counts) - to_last]
    new_depths = np.repeat(sums_along(depths, counts) - 1, counts) - to_last
    return np.asarray(table.add_outline(new_frames, new_depths)[lasts])


def _expanded(
    table: StackTable, sites: Sites, frames: list[Frame], names: Names
) -> tuple[IntArray, IntArray]:
    """The ids of all sites' frames in one row, and where each site's end."""
    new: dict[Frame, int] = {}
    rows: dict[tuple[int, Chain], list[int]] = {}
    row: list[int] = []
    ends = []
    columns = sites.frame, _looked_up(sites, frames), sites.address >= 0
    for place, address, is_exact in zip(*(one.tolist() for one in columns), strict=True):
        frame = frames[place]
        described = names.described.get(frame.build_id or "")
        # No debug file names a stub of the PLT.
        is_open = described and not frame.function.endswith("@plt")
        chain = described.chains.get(address, ()) if described and is_open else ()
        if chain and not is_exact:
            chain = (chain[0]._replace(line=None),)
        if (key := (place, chain)) not in rows:
            made = (new.setdefault(one, len(new)) for one in _frames(frame, chain))
            rows[key] = [len(frames) + number for number in made] or [place]
        row += rows[key]
        ends.append(len(row))
    known = [*frames, *demangled(list(new))]
    used, places = np.unique(row, return_inverse=True)
    return table.add_frames(map(known.__getitem__, used.tolist()))[places], np.array(ends)


def _frames(recorded: Frame, chain: Chain) -> list[Frame]:
    binary = recorded.module, recorded.build_id, recorded.offset
    return [
        Frame(symbol, *binary, file, line, inlined=depth > 0, recorded_as=recorded.function)
        for depth, (symbol, file, line) in enumerate(chain)
    ]


def sums_along(depths: IntArray, values: IntArray) -> IntArray:
    """For each node of a tree that is listed depth first, its value plus its callers'."""
    sums, by_depth, above = values.astype(np.int64), depths.argsort(kind="stable"), None
    for first, end in pairwise([0, *np.bincount(depths).cumsum()]):
        level = by_depth[first:end]
        if above is not None:
            sums[level] += sums[above[above.searchsorted(level) - 1]]
        above = level
    return sums
